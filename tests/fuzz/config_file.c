/* Any bytes give either a config or one line of printable text that names the file. */
#include <stdlib.h>
#include <string.h>

#include "config/config.h"
#include "config/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct config *config;
    struct error error = {""};

    if (config_parse("f", data, size, &config, &error) == 0) {
        if (!config->interface_count)
            abort();
        config_free(config);
    } else if (config || strncmp(error.text, "f:", 2) != 0 || message_has_control(error.text)) {
        abort();
    }
    return 0;
}
