package referee;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Poisson arrivals that never wait for the cluster. Each value starts with the load's id and the record's number. */
final class Load extends Job {
    private static final long NAP_MICROS = 20_000;
    private static final long ANSWER_WAIT_MICROS = 5_000_000;
    private static final int FILL_RECORD_BYTES = 10_000;

    private static final class Request {
        final long due;
        final int partition;
        volatile Long latency;
        volatile boolean answered;

        Request(long due, int partition) {
            this.due = due;
            this.partition = partition;
        }
    }

    private final KafkaProducer<byte[], byte[]> producer;
    private final String topic;
    private final int partitions;
    private final long timestampOffsetMs;
    private final ByteBuffer value;
    private final Random random;
    private final List<Request> requests = new ArrayList<>();
    private volatile double perSecond;
    /** Every record due before this time has been sent. */
    private volatile long sentUntil;

    Load(String bootstrap, String topic, JsonNode args) throws InterruptedException {
        int id = args.get("job").asInt();
        // With max.block.ms=0 a full buffer fails a record, instead of holding back the next ones unseen.
        producer = producer(bootstrap, Map.of("client.id", "load-" + topic + "-" + id,
            "linger.ms", args.get("lingerMs").asInt(), "max.block.ms", 0,
            "buffer.memory", 128 << 20, "metadata.max.idle.ms", Integer.MAX_VALUE));
        this.topic = topic;
        partitions = awaitPartitions();
        timestampOffsetMs = args.get("timestampOffsetMs").asLong();
        value = ByteBuffer.wrap(noise(args.get("recordBytes").asInt())).putInt(0, id);
        random = new Random(topic.hashCode());
        perSecond = args.get("perSecond").asDouble();
        sentUntil = now();
    }

    static void fill(String bootstrap, String topic, long bytes) throws Exception {
        var failure = new AtomicReference<Exception>();
        try (var producer = producer(bootstrap, Map.of("client.id", "fill", "linger.ms", 20))) {
            int partitions = producer.partitionsFor(topic).size();
            var random = new Random(0);
            byte[] pool = noise(4 << 20);
            for (long sent = 0; sent < bytes && failure.get() == null; sent += FILL_RECORD_BYTES) {
                int from = random.nextInt(pool.length - FILL_RECORD_BYTES);
                byte[] value = Arrays.copyOfRange(pool, from, from + FILL_RECORD_BYTES);
                ByteBuffer.wrap(value).putLong(0);
                for (int partition = 0; partition < partitions; partition++) {
                    producer.send(new ProducerRecord<>(topic, partition, null, value),
                        (metadata, error) -> failure.compareAndSet(null, error));
                }
            }
        }
        if (failure.get() != null) {
            throw failure.get();
        }
    }

    static void burst(String bootstrap, String topic, int records, Map<String, String> settings, boolean abort) {
        try (var producer = producer(bootstrap, new HashMap<>(settings))) {
            boolean transactional = settings.containsKey("transactional.id");
            if (transactional) {
                producer.initTransactions();
                producer.beginTransaction();
            }
            for (int number = 0; number < records; number++) {
                byte[] value = new byte[1000];
                new Random(number).nextBytes(value);
                Arrays.fill(value, 250, value.length, (byte) 0);
                producer.send(new ProducerRecord<>(topic, new byte[] {(byte) number}, value));
            }
            producer.flush();
            if (abort) {
                producer.abortTransaction();
            } else if (transactional) {
                producer.commitTransaction();
            }
        }
    }

    void setRate(double perSecond) {
        this.perSecond = perSecond;
    }

    /** Due time, latency (null unless acknowledged) and partition of each record due in the interval. */
    List<List<Number>> requests(long from, long to) throws InterruptedException {
        long deadline = now() + ANSWER_WAIT_MICROS;
        while (sentUntil < to) {
            Thread.sleep(5);
        }
        var rows = new ArrayList<List<Number>>();
        for (Request request : snapshot()) {
            if (from <= request.due && request.due < to) {
                while (!request.answered && now() < deadline) {
                    Thread.sleep(5);
                }
                rows.add(Arrays.asList(request.due, request.latency, request.partition));
            }
        }
        return rows;
    }

    /** The numbers of the acknowledged records, as a bit set. */
    long[] acknowledged() {
        var numbers = new BitSet();
        List<Request> all = snapshot();
        for (int number = 0; number < all.size(); number++) {
            numbers.set(number, all.get(number).latency != null);
        }
        return numbers.toLongArray();
    }

    /** Poisson arrivals have no memory, so a long gap can be cut short and drawn again at the rate then in force. */
    @Override
    void step() {
        double gap = random.nextExponential() * 1e6 / perSecond;
        long due = sentUntil + (gap < NAP_MICROS ? Math.round(gap) : NAP_MICROS);
        for (long wait = due - now(); wait > 0; wait = due - now()) {
            LockSupport.parkNanos(wait * 1000);
        }
        if (gap < NAP_MICROS) {
            send(new Request(due, random.nextInt(partitions)));
        }
        sentUntil = due;
    }

    @Override
    void close() {
        producer.close(Duration.ofSeconds(1));
    }

    private void send(Request request) {
        value.putInt(Integer.BYTES, add(request));
        long timestamp = request.due / 1000 + timestampOffsetMs;
        var record = new ProducerRecord<byte[], byte[]>(topic, request.partition, timestamp, null, value.array());
        producer.send(record, (metadata, error) -> {
            request.latency = error == null ? now() - request.due : null;
            request.answered = true;
        });
    }

    private synchronized int add(Request request) {
        requests.add(request);
        return requests.size() - 1;
    }

    private synchronized List<Request> snapshot() {
        return new ArrayList<>(requests);
    }

    private int awaitPartitions() throws InterruptedException {
        for (int attempt = 1; ; attempt++) {
            try {
                return producer.partitionsFor(topic).size();
            } catch (TimeoutException unknown) {
                if (attempt == 1200) {
                    throw unknown;
                }
                Thread.sleep(50);
            }
        }
    }

    private static KafkaProducer<byte[], byte[]> producer(String bootstrap, Map<String, Object> settings) {
        var all = new HashMap<>(settings);
        all.putAll(Map.of("bootstrap.servers", bootstrap, "acks", "all", "batch.size", 256 << 10));
        return new KafkaProducer<>(all, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private static byte[] noise(int length) {
        byte[] bytes = new byte[length];
        new Random(0).nextBytes(bytes);
        return bytes;
    }
}
