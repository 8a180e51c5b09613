"""The two ways to install. tests/vm/systemd/test_package.py runs the package under systemd."""

import shutil

import pytest

from tests.system.serving import Site
from tools.lab import CHECKOUT, program, run

INSTALLED = [
    "sbin/dielbd",
    "sbin/dielbctl",
    "lib/systemd/system/dielb.service",
    "share/bash-completion/completions/dielbctl",
    "share/dielb/alerts.yml",
    "share/dielb/dashboard.json",
    "share/dielb/dielb.yaml",
    "share/man/man5/dielb.yaml.5",
    "share/man/man7/dielb.7",
    "share/man/man8/dielbctl.8",
    "share/man/man8/dielbd.8",
]


def test_installed_from_a_clone_it_balances_with_the_clone_gone(lab, tmp_path, monkeypatch):
    if not (CHECKOUT / ".git").exists() or not shutil.which("git"):
        pytest.skip("needs git and a repository")
    # Root runs the tests, and the checkout may be a user's.
    (tmp_path / "gitconfig").write_text("[safe]\ndirectory = *\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    clone, prefix = tmp_path / "a clone", tmp_path / "root/usr/local"
    run("git", "clone", CHECKOUT.as_uri(), clone)
    run("cmake", "-S", clone, "-B", clone / "build", "-G", "Ninja")
    run("cmake", "--build", clone / "build")
    run("env", f"DESTDIR={tmp_path / 'root'}", "cmake", "--install", clone / "build")
    shutil.rmtree(clone)
    assert not [name for name in INSTALLED if not (prefix / name).is_file()]
    assert [path.name for path in (tmp_path / "root").iterdir()] == ["usr"]

    monkeypatch.setattr("tools.lab.dielb.program", lambda name: prefix / "sbin" / name)
    monkeypatch.chdir(tmp_path)
    site = Site(lab, "nat", policy="round-robin").start()
    assert site.dielb.argv()[0].is_relative_to(prefix)
    spread = site.spread(40)
    assert min(spread["a"], spread["b"]) >= 15


def test_lintian_accepts_the_package():
    if not (shutil.which("dh") and shutil.which("lintian")):
        pytest.skip("needs debhelper and lintian")
    # Where the virtual machine's test looks before it builds one.
    package = run(
        CHECKOUT / "tools/package/build", program("dielbd").parents[1] / "package"
    ).stdout.strip()
    print(run("lintian", "--fail-on", "error", package).stdout)
    contents = run("dpkg-deb", "--contents", package).stdout
    assert not [name for name in INSTALLED if f"/{name}" not in contents]
