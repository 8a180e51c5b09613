/* A weight's causes in words. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "policy/evidence.h"
#include "policy/weights.h"

#define NOTABLE 0.95F /* a factor that is worth a word */

struct sentence {
    char *text;
    size_t size;
};

__attribute__((format(printf, 2, 3))) static void say(const struct sentence *sentence,
                                                      const char *format, ...)
{
    char clause[96];
    size_t length = strlen(sentence->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(clause, sizeof(clause), format, arguments);
    va_end(arguments);
    snprintf(sentence->text + length, sentence->size - length, "%s%s", length ? "; " : "", clause);
}

static int decimals(float ms)
{
    return (ms < 10) + (ms < 1);
}

static void say_latency(const struct sentence *sentence, const struct weights_die *die)
{
    const struct weights_state *state = die->state;
    float usual_ms = die->output.usual_latency_ms;
    float ms = die->output.times.typical_ms;

    if (die->output.stalled) {
        say(sentence, "left %.0f waiting without an answer", state->unanswered);
        return;
    }
    if (die->output.times.answers < 0.5F) {
        say(sentence, state->answers < 0.5F ? "no recent answers" : "only late answers");
        return;
    }
    if (die->output.too_fast)
        say(sentence, "answers in %.*f ms, suspiciously fast", decimals(ms), ms);
    else if (die->output.speed < 1 && ms > usual_ms / NOTABLE)
        say(sentence, "answers in %.*f ms, usual is %.*f ms", decimals(ms), ms, decimals(usual_ms),
            usual_ms);
    else
        say(sentence, "answers in %.*f ms", decimals(ms), ms);
}

static void say_penalties(const struct sentence *sentence, const struct weights_die *die)
{
    const struct weights_state *state = die->state;
    struct penalties penalties = evidence_penalties(state, die->input.cpu_count);

    if (penalties.resets < NOTABLE)
        say(sentence, "resets %.0f%% of connections", 100 * evidence_reset_share(state));
    if (penalties.failed_checks < NOTABLE)
        say(sentence, "failed a recent check");
    if (penalties.cpu_use < NOTABLE)
        say(sentence, "CPUs are full");
    if (penalties.accept_queue < NOTABLE)
        say(sentence, "accept queue of %.1f", state->accept_queue);
    if (penalties.remote_memory < NOTABLE)
        say(sentence, "%.0f%% of new memory is remote", 100 * state->remote_share);
}

void weights_reason(const struct weights_die *die, char *text, size_t size)
{
    const struct sentence sentence = {text, size};
    const struct weights_input *input = &die->input;

    text[0] = '\0';
    if (input->weight == 0) {
        say(&sentence, "weight 0 takes no new connections");
        return;
    }
    if (die->state->slow_starting)
        say(&sentence, "slow start at %.0f%%", 100 * die->output.ramp);
    if (input->agent_percent != 100)
        say(&sentence, "agent asks for %u%%", input->agent_percent);
    if (input->weight > 0) {
        say(&sentence, "fixed weight %d", input->weight);
    } else {
        say_latency(&sentence, die);
        say_penalties(&sentence, die);
    }
    if (die->state->cap_lifted)
        say(&sentence, "share cap lifted, as the others queued");
}
