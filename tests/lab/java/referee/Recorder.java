package referee;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.locks.LockSupport;

/** Samples how much of a topic a broker holds, and how many of its partitions are moving. */
final class Recorder extends Job {
    private static final long PERIOD_NANOS = 100_000_000;

    record Sample(long at, long bytes, long moving) {}

    private final Topics topics;
    private final String topic;
    private final int broker;
    private final List<Sample> samples = new ArrayList<>();

    Recorder(Topics topics, String topic, int broker) throws ExecutionException, InterruptedException {
        this.topics = topics;
        this.topic = topic;
        this.broker = broker;
        sample();
    }

    synchronized List<Sample> samples() {
        return List.copyOf(samples);
    }

    synchronized Sample latest() {
        return samples.get(samples.size() - 1);
    }

    @Override
    void step() {
        LockSupport.parkNanos(PERIOD_NANOS);
        try {
            sample();
        } catch (ExecutionException | InterruptedException error) {
            // The test may have killed the broker, which leaves a gap in the samples.
            System.err.println("no sample: " + error);
        }
    }

    private void sample() throws ExecutionException, InterruptedException {
        long moving = topics.reassignments().stream().filter(move -> move.topic().equals(topic)).count();
        long bytes = topics.logs(broker).stream()
            .filter(log -> log.topic().equals(topic)).mapToLong(Topics.Log::bytes).sum();
        synchronized (this) {
            samples.add(new Sample(now(), bytes, moving));
        }
    }
}
