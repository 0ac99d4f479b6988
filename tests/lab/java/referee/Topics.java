package referee;

import static java.util.stream.Collectors.toMap;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.NoReassignmentInProgressException;
import org.apache.kafka.common.errors.UnknownTopicOrPartitionException;

/** Topics, their replicas and their readers. */
final class Topics {
    record Partition(Integer leader, List<Integer> replicas, List<Integer> isr) {}

    record Move(String topic, int partition, List<Integer> replicas, List<Integer> adding, List<Integer> removing) {}

    record Log(String dir, String topic, int partition, long bytes, boolean future) {}

    private final Admin admin;

    Topics(Admin admin) {
        this.admin = admin;
    }

    List<Integer> brokers() throws Exception {
        return ids(admin.describeCluster().nodes().get()).stream().sorted().toList();
    }

    List<String> names() throws Exception {
        return admin.listTopics(new ListTopicsOptions().listInternal(true)).names().get().stream().sorted().toList();
    }

    List<String> groups() throws Exception {
        return admin.listGroups().all().get().stream().map(GroupListing::groupId).sorted().toList();
    }

    void create(String topic, JsonNode replicas, Map<String, String> configs) throws Exception {
        var assignment = new HashMap<Integer, List<Integer>>();
        replicas.forEach(list -> assignment.put(assignment.size(), ids(list)));
        admin.createTopics(List.of(new NewTopic(topic, assignment).configs(configs))).all().get();
        endOffsets(topic);
    }

    void delete(String topic) throws Exception {
        admin.deleteTopics(List.of(topic)).all().get();
    }

    List<Partition> partitions(String topic) throws Exception {
        var description = onceKnown(() -> admin.describeTopics(List.of(topic)).allTopicNames().get()).get(topic);
        return description.partitions().stream().map(partition -> {
            Node leader = partition.leader();
            Integer leaderId = leader == null || leader.id() < 0 ? null : leader.id();
            return new Partition(leaderId, ids(partition.replicas()), ids(partition.isr()));
        }).toList();
    }

    List<Long> endOffsets(String topic) throws Exception {
        var partitions = IntStream.range(0, partitions(topic).size())
            .mapToObj(index -> new TopicPartition(topic, index)).toList();
        return partitions.stream().map(endOffsets(partitions)::get).toList();
    }

    long lag(String group) throws Exception {
        var commits = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        var ends = endOffsets(commits.keySet());
        return commits.keySet().stream().mapToLong(p -> Math.max(0, ends.get(p) - commits.get(p).offset())).sum();
    }

    List<Log> logs(int broker) throws ExecutionException, InterruptedException {
        var logs = new ArrayList<Log>();
        admin.describeLogDirs(List.of(broker)).allDescriptions().get().get(broker).forEach((dir, description) ->
            description.replicaInfos().forEach((partition, replica) ->
                logs.add(new Log(dir, partition.topic(), partition.partition(), replica.size(), replica.isFuture()))));
        return logs;
    }

    /** An entry without replicas cancels that partition's move. */
    void reassign(JsonNode entries) throws Exception {
        var moves = new HashMap<TopicPartition, Optional<NewPartitionReassignment>>();
        for (JsonNode entry : entries) {
            moves.put(new TopicPartition(entry.get("topic").asText(), entry.get("partition").asInt()),
                Optional.ofNullable(entry.get("replicas")).map(list -> new NewPartitionReassignment(ids(list))));
        }
        admin.alterPartitionReassignments(moves).all().get();
    }

    void cancelAll() throws Exception {
        var moves = new HashMap<TopicPartition, Optional<NewPartitionReassignment>>();
        reassignments().forEach(move -> moves.put(new TopicPartition(move.topic(), move.partition()), Optional.empty()));
        try {
            admin.alterPartitionReassignments(moves).all().get();
        } catch (ExecutionException error) {
            if (!(error.getCause() instanceof NoReassignmentInProgressException)) {
                throw error;
            }
        }
    }

    List<Move> reassignments() throws ExecutionException, InterruptedException {
        var moves = new ArrayList<Move>();
        admin.listPartitionReassignments().reassignments().get().forEach((partition, move) -> moves.add(new Move(
            partition.topic(), partition.partition(),
            move.replicas(), move.addingReplicas(), move.removingReplicas())));
        return moves;
    }

    /** Brokers hear of a new or deleted topic one by one, so a request may reach one that disagrees for a moment. */
    static <T> T onceKnown(Callable<T> request) throws Exception {
        for (int attempt = 1; ; attempt++) {
            try {
                return request.call();
            } catch (ExecutionException error) {
                if (attempt == 200 || !(error.getCause() instanceof UnknownTopicOrPartitionException)) {
                    throw error;
                }
                Thread.sleep(50);
            }
        }
    }

    private Map<TopicPartition, Long> endOffsets(Collection<TopicPartition> partitions) throws Exception {
        var latest = partitions.stream().collect(toMap(partition -> partition, partition -> OffsetSpec.latest()));
        var offsets = onceKnown(() -> admin.listOffsets(latest).all().get());
        return partitions.stream().collect(toMap(partition -> partition, partition -> offsets.get(partition).offset()));
    }

    private static List<Integer> ids(Collection<Node> nodes) {
        return nodes.stream().map(Node::id).toList();
    }

    private static List<Integer> ids(JsonNode list) {
        return list.valueStream().map(JsonNode::asInt).toList();
    }
}
