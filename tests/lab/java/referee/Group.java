package referee;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** A consumer group of one member, which remembers which records of each load it has read. */
final class Group extends Job {
    private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;
    private final Map<Integer, BitSet> readByLoad = new HashMap<>();
    private volatile boolean paused;

    Group(String bootstrap, String group, String topic, Map<String, String> settings) {
        var all = new HashMap<String, Object>(
            Map.of("bootstrap.servers", bootstrap, "group.id", group, "auto.offset.reset", "earliest"));
        all.putAll(settings);
        consumer = new KafkaConsumer<>(all, new ByteBufferDeserializer(), new ByteBufferDeserializer());
        consumer.subscribe(List.of(topic));
    }

    void setPaused(boolean paused) {
        this.paused = paused;
    }

    /** The numbers of a load's records that were read, as a bit set. */
    synchronized long[] read(int load) {
        return readByLoad.getOrDefault(load, new BitSet()).toLongArray();
    }

    @Override
    void step() {
        if (paused) {
            consumer.pause(consumer.assignment());
        } else {
            consumer.resume(consumer.paused());
        }
        consumer.poll(Duration.ofMillis(100)).forEach(record -> note(record.value()));
    }

    @Override
    void close() {
        consumer.close();
    }

    private synchronized void note(ByteBuffer value) {
        readByLoad.computeIfAbsent(value.getInt(), load -> new BitSet()).set(value.getInt());
    }
}
