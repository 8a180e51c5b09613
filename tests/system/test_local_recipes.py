"""Every recipe of docs/recipes.md, from the page's own files and commands."""

import os
import re
import shlex
import signal
import ssl

import pytest

from tests.system.local_site import IPPROTO_MPTCP, Site, cpu_list, exchange, go_server
from tools.lab import Nginx, family_of, wait_until
from tools.lab.nginx import make_certificate

NGINX_HEADERS = "add_header X-Worker $pid; add_header X-Client $remote_addr;"
PHP_HEADERS = """<?php
header("X-Die: " . getenv("DIELB_DIE"));
header("X-Client: " . $_SERVER["REMOTE_ADDR"]);
"""


@pytest.fixture
def site(lab):
    return Site(lab)


def install_nginx(site, title):
    recipe = site.install(title)
    site.write("/etc/nginx/conf.d/headers.conf", NGINX_HEADERS)
    site.write("/var/www/html/index.html", "hello\n")
    return recipe


def ask_nginx(site, port=80):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE

    def ask(address):
        plain = site.client.connect(address, port)
        with context.wrap_socket(plain) if port == 443 else plain as connection:
            headers = exchange(connection)
        return site.die_of(headers["X-Worker"]), headers["X-Client"]

    return ask


def test_one_nginx(site):
    recipe = install_nginx(site, "One nginx")
    make_certificate(site.server, "/etc/nginx/site.key", "/etc/nginx/site.crt")

    def four_a_worker(die):
        return 4 * len(site.cpus[die])

    nginx = site.server.spawn("nginx", "-g", "daemon off;")
    site.balance(recipe.config)
    site.wait_up(four_a_worker)
    site.assert_recipe_works(ask=ask_nginx(site))
    site.assert_placed(ask=ask_nginx(site, 443))

    old = site.workers(nginx)
    nginx.signal(signal.SIGHUP)
    wait_until(lambda: not site.workers(nginx) & old, "the old workers to leave")
    site.wait_up(four_a_worker)
    site.assert_placed(ask=ask_nginx(site))

    nginx.stop()
    assert site.server.listeners(80) == site.server.listeners(443) == 0
    wait_until(lambda: "nothing listens" in site.status()["note"], "the listeners to be missed")
    site.server.spawn("nginx", "-g", "daemon off;")
    site.wait_up(four_a_worker)
    site.assert_placed(ask=ask_nginx(site, 443))


def test_apache_with_php(site):
    recipe = site.install("Apache with PHP-FPM")
    site.write("/var/www/html/index.php", PHP_HEADERS)
    php, apache = recipe.commands
    pools = {die: site.run_on(die, php) for die in site.names}
    for die in site.names:
        site.run_on(die, apache)
    recipe.config["services"]["web"]["check"]["timeout"] = "20s"  # for a busy or emulated machine
    site.balance(recipe.config)
    site.assert_recipe_works()

    pools["0"].stop()
    assert "503" in site.dielb.wait_state("0", "down")["reason"]
    site.assert_placed(dies=site.names[1:])


def test_instances_in_cpusets(site):
    recipe = install_nginx(site, "Instances in cpusets")
    for die, cpus in site.cpus.items():
        command = shlex.split(recipe.commands[0].replace("die0", f"die{die}"))
        cpuset = site.lab.cgroup(cpus=cpu_list(cpus))
        site.server.spawn(*command, cgroup=cpuset)
    site.balance(recipe.config)
    site.wait_up(lambda _: 4)
    site.assert_recipe_works(ask=ask_nginx(site))


def start_application(site):
    forwarded = "location = /client { add_header X-Client $http_x_forwarded_for; return 200; }"
    Nginx(site.server, "app", port=8080, addresses=["127.0.0.1"], server=forwarded).start()
    return lambda address: site.ask(address, "/client")


def test_haproxy(site):
    recipe = site.install("HAProxy")
    ask = start_application(site)
    for die in site.names:
        site.run_on(die, recipe.commands[0])
    site.balance(recipe.config)
    site.assert_recipe_works(ask=ask)


def test_one_haproxy_with_pinned_threads(site):
    recipe = site.install("HAProxy")
    ask = start_application(site)
    threads = len(site.names)
    pins = " ".join(str(min(cpus)) for cpus in site.cpus.values())
    [(path, text)] = recipe.files.items()
    text = text.replace(
        "global\n", f"global\nnbthread {threads}\ncpu-map auto:1/1-{threads} {pins}\n"
    )
    site.write(
        path, text.replace("v4v6", "v4v6 shards by-thread").replace("env(DIELB_DIE)", "thread")
    )
    site.server.spawn("haproxy", "-W", "-db", "-f", path)
    site.balance(recipe.config)
    site.assert_recipe_works(ask=ask)


def test_redis(site):
    recipe = site.install("Redis")
    for die in site.names:
        site.run_on(die, recipe.commands[0])

    def ask(address):
        with site.client.connect(address, 6379) as connection, connection.makefile() as reply:
            connection.sendall(b"AUTH choose-a-password\r\nCLIENT INFO\r\nINFO server\r\nQUIT\r\n")
            text = reply.read()
        port, client = re.search(r"tcp_port:(\d+)", text), re.search(r" addr=(\S+):", text)
        return str(int(port[1]) - 7000), client[1]

    site.balance(recipe.config)
    site.assert_recipe_works([site.service4], ask)


def start_go(site, recipe, die, flags=""):
    path = f"{go_server()}:{os.environ['PATH']}"
    return site.run_on(
        die, recipe.commands[0].replace("-listen", f"{flags} -listen"), env={"PATH": path}
    )


def test_go(site):
    recipe = site.install("Go")
    servers = {die: start_go(site, recipe, die) for die in site.names}
    site.balance(recipe.config)
    assert "mptcp" in site.server.run("ss", "-Hltni").stdout
    site.assert_recipe_works()

    def ask_by_mptcp(address):
        with site.client.socket(family_of(address), protocol=IPPROTO_MPTCP) as connection:
            connection.settimeout(60)
            connection.connect((address, 80))
            headers = exchange(connection)
        return headers["X-Die"], headers["X-Client"]

    site.assert_placed(ask=ask_by_mptcp)
    assert site.server.counters()["MPTcpExtMPCapableACKRX"]

    site.server.sysctl({"net.ipv4.tcp_syncookies": 2})
    site.assert_placed()
    site.assert_placed(ask=site.ask_with_the_first_ack)
    assert site.server.counters()["TcpExtSyncookiesRecv"]

    with site.daemon_paused():
        servers["0"].kill()
        for address in site.service_addresses:
            assert set(site.tally(12, address)) <= set(site.names[1:])
    assert site.fallbacks()["no_listener"]
    site.dielb.wait_state("0", "down")
    start_go(site, recipe, "0")
    site.wait_up()
    site.assert_placed()


def test_mptcp_listeners_on_one_port_are_left_to_the_kernel(site):
    for die in site.names:
        site.server.spawn(
            *site.launcher(die), go_server() / "server", "-reuseport", "-listen", ":80"
        )
    wait_until(lambda: site.server.listeners(80) == len(site.names), "the servers")
    site.balance(site.config(), wait=False)
    wait_until(lambda: "GODEBUG=multipathtcp=0" in site.dielb.ctl("status").stdout, "the remedy")
    site.tally(10)
    assert site.fallbacks() == {"no_die": 10}
