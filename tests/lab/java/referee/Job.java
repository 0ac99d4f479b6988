package referee;

import java.time.Instant;
import java.time.temporal.ChronoUnit;

/** Work that repeats on a thread of its own until it is ended. */
abstract class Job {
    private final Thread thread = new Thread(this::run);
    private volatile boolean ended;

    /** Does a little of the work, and returns soon. */
    abstract void step();

    void close() {}

    final void start() {
        thread.start();
    }

    final void end() throws InterruptedException {
        ended = true;
        thread.join();
    }

    private void run() {
        while (!ended) {
            step();
        }
        close();
    }

    /** Microseconds since 1970. */
    static long now() {
        return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
    }
}
