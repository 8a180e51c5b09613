#include "ctl/wait.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    POLL_MS = 100
};

int wait_until(const struct invocation *invocation, const struct control_request *question,
               struct wait_limits limits, struct error *error)
{
    uint64_t start_ms = clock_ms(), seen_ms = start_ms;

    for (;; usleep(POLL_MS * 1000)) {
        int result = control_ask(&invocation->daemon, question, NULL, NULL, error);
        uint64_t now_ms = clock_ms();

        if (result == -EAGAIN) {
            seen_ms = now_ms;
            if (limits.total_ms != WAIT_FOREVER && now_ms - start_ms >= limits.total_ms)
                return result;
        } else if ((result != -ENOTCONN && result != -ETIMEDOUT) ||
                   now_ms - seen_ms >= limits.grace_ms ||
                   (limits.total_ms && now_ms - start_ms >= limits.total_ms)) {
            return result;
        }
    }
}
