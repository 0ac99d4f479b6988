package referee;

import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;

/** Acts on a cluster through Kafka's own clients. Answers each line of JSON on standard input with one line. */
public final class Referee {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final String bootstrap;
    private final Topics topics;
    private final Configs configs;
    private final Map<Integer, Job> jobs = new HashMap<>();

    private Referee(String bootstrap) {
        this.bootstrap = bootstrap;
        // A request to a frozen broker must time out early enough to be retried on another.
        Admin admin = Admin.create(Map.of("bootstrap.servers", bootstrap, "request.timeout.ms", 10_000));
        topics = new Topics(admin);
        configs = new Configs(admin, topics);
    }

    public static void main(String[] args) throws IOException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        var referee = new Referee(args[0]);
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            System.out.writeBytes(JSON.writeValueAsBytes(referee.reply(JSON.readTree(line))));
            System.out.println();
        }
    }

    private Map<String, Object> reply(JsonNode request) {
        try {
            return Collections.singletonMap("Ok", answer(request.get("operation").asText(), request.get("arguments")));
        } catch (Exception error) {
            return Map.of("Err", error.toString());
        }
    }

    private Object answer(String operation, JsonNode args) throws Exception {
        String topic = args.path("topic").asText();
        return switch (operation) {
            case "brokers" -> topics.brokers();
            case "topics" -> topics.names();
            case "groups" -> topics.groups();
            case "partitions" -> topics.partitions(topic);
            case "endOffsets" -> topics.endOffsets(topic);
            case "groupLag" -> topics.lag(args.get("group").asText());
            case "logs" -> topics.logs(args.get("broker").asInt());
            case "reassignments" -> topics.reassignments();
            case "configs" -> configs.of(args);
            case "quota" -> configs.quota(strings(args.get("entity")), args.get("key").asText());
            case "throttles" -> configs.throttles();
            case "requests" -> job(args, Load.class).requests(args.get("from").asLong(), args.get("to").asLong());
            case "acknowledged" -> job(args, Load.class).acknowledged();
            case "read" -> job(args, Group.class).read(args.get("load").asInt());
            case "samples" -> job(args, Recorder.class).samples();
            case "latestSample" -> job(args, Recorder.class).latest();
            default -> {
                act(operation, topic, args);
                yield null;
            }
        };
    }

    private void act(String operation, String topic, JsonNode args) throws Exception {
        switch (operation) {
            case "createTopic" -> topics.create(topic, args.get("replicas"), strings(args.get("configs")));
            case "deleteTopic" -> topics.delete(topic);
            case "fill" -> Load.fill(bootstrap, topic, args.get("bytes").asLong());
            case "burst" -> Load.burst(bootstrap, topic, args.get("records").asInt(), strings(args.get("settings")),
                args.get("abort").asBoolean());
            case "cancelAll" -> topics.cancelAll();
            case "reassign" -> topics.reassign(args.get("partitions"));
            case "alterConfig" -> configs.alter(args.get("resource"), args.get("key").asText(), args.get("value"));
            case "alterQuota" ->
                configs.alterQuota(strings(args.get("entity")), args.get("key").asText(), args.get("value"));
            case "produce" -> start(args, new Load(bootstrap, topic, args));
            case "consume" ->
                start(args, new Group(bootstrap, args.get("group").asText(), topic, strings(args.get("settings"))));
            case "record" -> start(args, new Recorder(topics, topic, args.get("broker").asInt()));
            case "setRate" -> job(args, Load.class).setRate(args.get("perSecond").asDouble());
            case "setPaused" -> job(args, Group.class).setPaused(args.get("paused").asBoolean());
            case "end" -> jobs.remove(args.get("job").asInt()).end();
            default -> throw new IllegalArgumentException("unknown operation " + operation);
        }
    }

    private void start(JsonNode args, Job job) {
        jobs.put(args.get("job").asInt(), job);
        job.start();
    }

    private <T extends Job> T job(JsonNode args, Class<T> kind) {
        return kind.cast(jobs.get(args.get("job").asInt()));
    }

    private static Map<String, String> strings(JsonNode object) {
        return JSON.convertValue(object, new TypeReference<Map<String, String>>() {});
    }
}
