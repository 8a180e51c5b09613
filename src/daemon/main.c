#include <getopt.h>
#include <stdio.h>

#include "base/log.h"
#include "config/config.h"
#include "control/protocol.h"
#include "daemon/serve.h"
#include "dataplane/dataplane.h"

enum {
    EXIT_FAILED = 1,
    EXIT_USAGE = 2
};

static const char usage[] =
    "usage: dielbd [--config FILE] [--socket PATH] [--pin-dir DIR] [--check | --unload]\n"
    "\n"
    "Runs in the foreground and logs to standard error. SIGHUP reloads the file.\n"
    "Forwarding goes on when dielbd ends.\n"
    "\n"
    "  --config FILE  default " CONFIG_DEFAULT_PATH "\n"
    "  --socket PATH  for dielbctl; default " CONTROL_DEFAULT_PATH "\n"
    "  --pin-dir DIR  where state outlives dielbd; default " DATAPLANE_DEFAULT_PIN_DIR "\n"
    "  --check        validate the file and exit; needs no privilege\n"
    "  --unload       with dielbd stopped, remove the programs and their state\n"
    "  --help, --version\n"
    "\n"
    "examples:\n"
    "  dielbd --check --config new.yaml\n"
    "  systemctl stop dielb && dielbd --unload\n";

static const struct option options[] = {
    {"config", required_argument, NULL, 'c'},  {"socket", required_argument, NULL, 's'},
    {"pin-dir", required_argument, NULL, 'p'}, {"check", no_argument, NULL, 'C'},
    {"unload", no_argument, NULL, 'U'},        {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},       {0},
};

static int check(const char *path, struct error *error)
{
    struct config *config;
    int code = config_load(path, &config, error);

    if (code < 0)
        return code;
    printf("%s: valid, with %zu service%s\n", path, config->service_count,
           config->service_count == 1 ? "" : "s");
    config_free(config);
    return 0;
}

static int wrong_usage(const char *problem, const char *word)
{
    fprintf(stderr, "dielbd: %s%s; see dielbd --help\n", problem, word);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    struct serve_paths paths = {CONFIG_DEFAULT_PATH, CONTROL_DEFAULT_PATH,
                                DATAPLANE_DEFAULT_PIN_DIR};
    struct error error;
    int action = 0;

    /* Within a word such as -config, optind has not moved on yet. */
    for (int option, word = 1; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         word = optind) {
        switch (option) {
        case 'c':
            paths.config = optarg;
            break;
        case 's':
            paths.socket = optarg;
            break;
        case 'p':
            paths.pin_dir = optarg;
            break;
        case 'C':
        case 'U':
            if (action && action != option)
                return wrong_usage("--check and --unload exclude each other", "");
            action = option;
            break;
        case 'h':
            return fputs(usage, stdout) < 0;
        case 'V':
            return puts("dielbd " DIELB_VERSION) < 0;
        default:
            return wrong_usage(option == ':' ? "a value is missing after " : "unknown option ",
                               argv[word]);
        }
    }
    if (optind < argc)
        return wrong_usage("unexpected argument ", argv[optind]);

    int code;
    if (action == 'C')
        code = check(paths.config, &error);
    else if (action == 'U')
        code = serve_unload(paths.pin_dir, &error);
    else
        code = serve(&paths, &error);
    if (code < 0)
        log_error("%s", error.text);
    return code < 0 ? EXIT_FAILED : 0;
}
