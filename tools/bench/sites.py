"""An instance of a PHP site: Apache or nginx, with a PHP-FPM of its own."""

import random
from pathlib import Path

from tools.lab import Cgroup, Host, LabError, Nginx

ASSETS = 200
MODULES = ("mpm_event", "authz_core", "env", "headers", "proxy", "proxy_fcgi")

PAGE = """<?php
$rows = [];
for ($i = 0; $i < {rows}; $i++) {{
    $rows[] = sprintf("<li>%s</li>", htmlspecialchars(md5("item $i")));
}}
sort($rows);
$page = "<ul>" . implode("\\n", array_slice($rows, 0, 200)) . "</ul>";
header("Content-Length: " . strlen($page));
echo $page;
"""

FPM = """
[global]
error_log = /dev/stderr
log_level = warning
[site]
user = nobody
group = nogroup
listen = {socket}
listen.mode = 0666
listen.backlog = 4096
pm = static
pm.max_children = {children}
"""

APACHE = """
ServerName lab.test
ServerRoot {dir}
DefaultRuntimeDir {dir}
PidFile {dir}/apache.pid
ErrorLog /dev/stderr
User nobody
Group nogroup
Listen {port}
ListenBacklog 4096
DocumentRoot {dir}
MaxKeepAliveRequests 0
KeepAliveTimeout 60
ThreadLimit 256
ThreadsPerChild 256
ServerLimit {processes}
StartServers {processes}
MaxRequestWorkers {threads}
MaxSpareThreads {threads}
Header set X-Die {name}
SetEnv ap_trust_cgilike_cl 1
<Files page.php>
    SetHandler "proxy:unix:{socket}|fcgi://php"
</Files>
"""

NGINX_PHP = """
location = /page.php {{
    fastcgi_pass unix:{socket};
    fastcgi_param SCRIPT_FILENAME $document_root/page.php;
    fastcgi_param REQUEST_METHOD GET;
}}
"""


class Instance:
    """Serves /page.php, whose cost goes with `rows`, and /files/0 to /files/199."""

    def __init__(self, host: Host, name: str, port: int, cgroup: Cgroup, cpu_count: int) -> None:
        self.host = host
        self.name = name
        self.port = port
        self.cgroup = cgroup
        self._cpu_count = cpu_count
        self._socket = host.dir / f"php-{name}.sock"

    def start(self, server: str, rows: int) -> None:
        self._start_php()
        root = self._start_apache() if server == "apache" else self._start_nginx()
        (root / "page.php").write_text(PAGE.format(rows=rows))
        (root / "files").mkdir(exist_ok=True)
        sizes = random.Random(0)
        for number in range(ASSETS):
            (root / "files" / str(number)).write_bytes(bytes(int(sizes.lognormvariate(8, 1))))

    def _start_php(self) -> None:
        found = sorted(Path("/usr/sbin").glob("php-fpm*"))
        if not found:
            raise LabError("PHP-FPM is not installed")
        config = self._socket.with_suffix(".conf")
        config.write_text(FPM.format(socket=self._socket, children=4 * self._cpu_count))
        # Without the -d, a script is not cached until it is 2 s old.
        argv = (found[-1], "-F", "-y", config, "-d", "opcache.file_update_protection=0")
        process = self.host.spawn(*map(str, argv), cgroup=self.cgroup)
        process.wait_ready(self._socket.exists, "PHP-FPM to listen")

    def _start_apache(self) -> Path:
        root = self.host.dir / f"apache-{self.name}"
        root.mkdir()
        config = root / "apache.conf"
        config.write_text(
            "".join(f"LoadModule {m}_module /usr/lib/apache2/modules/mod_{m}.so\n" for m in MODULES)
            + APACHE.format(
                dir=root,
                name=self.name,
                port=self.port,
                socket=self._socket,
                processes=self._cpu_count,
                threads=256 * self._cpu_count,
            )
        )
        process = self.host.spawn("apache2", "-DFOREGROUND", "-f", config, cgroup=self.cgroup)
        process.wait_ready((root / "apache.pid").exists, "Apache to listen")
        return root

    def _start_nginx(self) -> Path:
        nginx = Nginx(
            self.host,
            self.name,
            port=self.port,
            workers=self._cpu_count,
            cgroup=self.cgroup,
            server=NGINX_PHP.format(socket=self._socket),
        )
        return nginx.start().dir
