"""CPU time to redact hostile logs of one size and of ten times that, with ten secrets known."""

import random
import string
import time

from tvmrepro.markdown.redact import Private, Redactor
from tvmrepro.markdown.secrets import Secrets

CHANCE = random.Random(0)
SECRETS = ["".join(CHANCE.choices(string.ascii_letters + string.digits, k=40)) for _ in range(8)]
SECRETS += ["hunter2", "a1B2" * 200]
ORDINARY = "[12:00:00] /src/relax/transform/fuse_ops.cc:12: pass 3: shape = (1, 64)\n"
UNITS = [
    *(ORDINARY, "a", " ", "A", "A_", "1.", "/a", "a@", "a.", "\\", "'", "-", "\x1b[", "\x1b[1;"),
    *("://", "://a:", "https://a/", "https://a/hooks/", "eyJaaaaaaaa.", "-----BEGIN A", "fd00:"),
    *("-----BEGIN PRIVATE KEY-----", "password=", 'password="', "--password ", "-u a:", "-u 'a:"),
    *("DB_PASS='", "PASS", "Cookie: ", "Cookie: a=", 'cookie=a="', "cookies={'", "curl ", "mysql "),
    *("login a ", "auth=('", "?token", "Authorization: ", "--a-", "hunter2 ", "hunter", "a1B2"),
    *("a1B2" * 100 + "x", SECRETS[0], SECRETS[0][:39], "\n".join(SECRETS[0])),
]


def seconds(work, text):
    started = time.process_time()
    work(text)
    return time.process_time() - started


def main():
    redact = Redactor(Private(tuple(SECRETS), {"/srv/me": "~"}, ("wren",), ("bigbox",))).text
    redact(ORDINARY)
    rows = []
    for unit in UNITS:
        small, large = (seconds(redact, unit * (size // len(unit))) for size in (20_000, 200_000))
        rows.append((large / small, large, unit[:30]))
    print(f"{len(rows)} logs of 20 kB and 200 kB, each one unit repeated")
    for name, row in (("Largest ratio", max(rows)), ("Slowest", max(rows, key=lambda r: r[1]))):
        print(f"{name}: {row[2]!r}, {row[0]:.1f} times as long, {row[1]:.2f} s")
    print(f"An ordinary log: {rows[0][0]:.1f} times as long, {rows[0][1]:.2f} s")
    log = ORDINARY * (500_000 // len(ORDINARY))
    print(f"Storing 500 kB of it: {seconds(Secrets(SECRETS).hide, log):.3f} s")


if __name__ == "__main__":
    main()
