/* Whatever an agent says, the reply is in range and its comment is printable. */
#include <ctype.h>
#include <stdlib.h>

#include "probe/agent.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct agent_reply reply;
    bool understood = agent_parse((const char *)bytes, size, &reply);

    if (understood != (reply.percent >= 0 || reply.admin || reply.health) || reply.percent < -1 ||
        reply.percent > AGENT_MAX_PERCENT || reply.comment[sizeof(reply.comment) - 1])
        abort();
    for (const char *letter = reply.comment; *letter; letter++)
        if (!isprint((unsigned char)*letter))
            abort();
    return 0;
}
