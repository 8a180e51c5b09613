#include <stdlib.h>

#include "ctl/profile.h"
#include "profile/recording.h"

static void print_json(const struct recording *one, const struct recording *many,
                       const struct recording_gain *gains, size_t count)
{
    json_t *rows = json_array();

    for (const struct recording_gain *row = gains; row < gains + count; row++)
        json_array_append_new(rows,
                              json_pack("{s:s, s:f, s:f, s:f, s:f}", "function", row->function,
                                        "gain", row->gain, "share", row->share, "one_per_byte",
                                        row->one_cost, "many_per_byte", row->many_cost));
    command_print_json(json_pack("{s:i, s:s, s:f, s:f, s:o}", "version", 1, "event", one->event,
                                 "one_per_byte", one->total / one->bytes, "many_per_byte",
                                 many->total / many->bytes, "functions", rows));
}

static void print_table(const struct recording *one, const struct recording *many,
                        const struct recording_gain *gains, size_t count)
{
    printf("%s per byte: %.4g on one die, %.4g on many\n\n", one->event, one->total / one->bytes,
           many->total / many->bytes);
    printf("   GAIN   SHARE    ONE/BYTE   MANY/BYTE  FUNCTION\n");
    for (const struct recording_gain *row = gains; row < gains + count; row++)
        printf("%6.1f%%  %5.1f%%  %10.4g  %10.4g  %s\n", 100 * row->gain, 100 * row->share,
               row->one_cost, row->many_cost, row->function);
}

static bool parse_bytes(const char *text, double *bytes)
{
    char *end;

    *bytes = strtod(text, &end);
    return !*end && *bytes >= 1 && *bytes < 0x1p64;
}

int profile_compare(const struct invocation *invocation, unsigned long rows)
{
    char **operands = invocation->operands;
    struct recording one = {0}, many = {0};
    struct recording_gain *gains = NULL;
    struct error error;
    size_t count = 0;
    int status = EXIT_DONE;

    if (invocation->operand_count != 4)
        return command_misuse(invocation, "--compare takes ONE.data BYTES MANY.data BYTES");
    if (!parse_bytes(operands[1], &one.bytes) || !parse_bytes(operands[3], &many.bytes))
        return command_misuse(invocation, "the bytes served must be positive numbers: '%s', '%s'",
                              operands[1], operands[3]);
    if (recording_load(operands[0], &one, &error) || recording_load(operands[2], &many, &error) ||
        recording_compare(&one, &many, &gains, &count, &error))
        status = command_fail("%s", error.text);
    else if (invocation->json)
        print_json(&one, &many, gains, rows && rows < count ? rows : count);
    else
        print_table(&one, &many, gains, rows && rows < count ? rows : count);
    free(gains);
    recording_free(&one);
    recording_free(&many);
    return status;
}
