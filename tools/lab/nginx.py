"""An unmodified nginx as a die."""

import random
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from .cgroup import Cgroup
from .host import Host
from .process import Process, Word

CONFIG = """
daemon off;
pid {dir}/nginx.pid;
error_log stderr warn;
worker_processes {workers};
worker_rlimit_nofile 16384;
{main}
events {{ worker_connections 8192; }}
http {{
    access_log off;
    keepalive_timeout 1h;
    keepalive_requests 1000000;
    client_max_body_size 0;
    client_body_temp_path {dir}/body;
    proxy_temp_path {dir}/proxy;
    fastcgi_temp_path {dir}/fastcgi;
    uwsgi_temp_path {dir}/uwsgi;
    scgi_temp_path {dir}/scgi;
    server {{
        {listen}
        root {dir};
        add_header X-Die "{name}" always;
        add_header X-Client $remote_addr always;
        add_header X-Worker $pid always;
        location = / {{ return 200 "{name} $remote_addr\\n"; }}
        location /files/ {{ dav_methods PUT; dav_access all:r; }}
        {server}
    }}
}}
"""


def make_certificate(host: Host, key: Word, certificate: Word) -> None:
    """Writes a self-signed one, and its key, to those paths."""
    host.run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=lab.test", "-keyout", key, "-out", certificate),
    )


class Nginx:
    """Answers / with "NAME CLIENT-ADDRESS", and GET and PUT of /files/ from the folder `files`.

    Every reply has the headers X-Die, X-Client and X-Worker (a process ID). `tls_port` speaks
    TLS 1.2 and 1.3, HTTP/1.1 and HTTP/2, with a self-signed certificate. `addresses` are in
    nginx's form, and `main` and `server` are more directives for those contexts.
    """

    process: Process

    def __init__(
        self,
        host: Host,
        name: str,
        *,
        port: int = 80,
        tls_port: int | None = None,
        addresses: Sequence[str] = ("0.0.0.0", "[::]"),
        reuseport: bool = False,
        workers: int = 1,
        cgroup: Cgroup | None = None,
        launcher: Sequence[Word] = (),
        main: str = "",
        server: str = "",
    ) -> None:
        self.host = host
        self.name = name
        self.dir = host.dir / f"nginx-{name}"
        self.files = self.dir / "files"
        self.config_path = self.dir / "nginx.conf"
        self._cgroup = cgroup
        self._launcher = launcher
        self.files.mkdir(parents=True)
        self.files.chmod(0o777)
        ports = [str(port)] + ([f"{tls_port} ssl http2"] if tls_port else [])
        flags = "backlog=4096" + " reuseport" * reuseport
        listen = "".join(f"listen {a}:{p} {flags};\n" for a in addresses for p in ports)
        if tls_port:
            listen += self._tls_directives()
        self.config_path.write_text(
            CONFIG.format(
                dir=self.dir, name=name, workers=workers, listen=listen, main=main, server=server
            )
        )

    def _tls_directives(self) -> str:
        key, certificate = self.dir / "key.pem", self.dir / "certificate.pem"
        make_certificate(self.host, key, certificate)
        return (
            f"ssl_certificate {certificate}; ssl_certificate_key {key};\n"
            "ssl_protocols TLSv1.2 TLSv1.3;\n"
        )

    def add_file(self, name: str, size: int) -> Path:
        """Serves /files/NAME: random bytes, the same on every die."""
        path = self.files / name
        path.write_bytes(random.Random(name).randbytes(size))
        path.chmod(0o644)
        return path

    def start(self) -> Self:
        pid_file = self.dir / "nginx.pid"  # nginx writes it once it is listening
        pid_file.unlink(missing_ok=True)
        argv = ("nginx", "-e", "stderr", "-p", self.dir, "-c", self.config_path)
        self.process = self.host.spawn(*self._launcher, *argv, cgroup=self._cgroup)
        self.process.wait_ready(pid_file.exists, "nginx to listen")
        return self

    def reload(self) -> None:
        self.process.signal(signal.SIGHUP)

    def stop(self) -> None:
        self.process.stop()

    def kill(self) -> None:
        self.process.kill()

    def freeze(self) -> None:
        self.process.signal(signal.SIGSTOP, children=True)

    def thaw(self) -> None:
        self.process.signal(signal.SIGCONT, children=True)
