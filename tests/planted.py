"""Secrets for a test to plant in an environment and a log, and then to look for."""

import base64
import json
import pprint
import random
import re
import shlex
import string
import textwrap
from dataclasses import dataclass
from urllib.parse import quote, quote_plus

NAMES = (
    *("DB_PASS", "MYSQL_PWD", "NPM_AUTH", "SSH_PASSPHRASE", "PGPASSWORD", "SSHPASS", "HF_TOKEN"),
    *("npm_config__authToken", "AWS_SECRET_ACCESS_KEY", "SESSION_COOKIE", "TVM_RPC_PASS"),
)
SPELLINGS = (
    str,
    repr,
    json.dumps,
    shlex.quote,
    quote,
    quote_plus,
    lambda value: repr(value.encode()),
    lambda value: textwrap.fill(f"the value is {value}", 24),
    lambda value: repr(textwrap.fill(value, 16)),
    lambda value: pprint.pformat(value.encode(), width=20),
    lambda value: f"{value[:9]}\x1b[1;31m{value[9:]}\x1b[0m",
    lambda value: f"{value[:5]}\u202e{value[5:]}",
    lambda value: base64.b64encode(f"me:{value}".encode()).decode(),
)
SHAPES = (
    "POST https://hooks.slack.com/services/T024BE7LD/B01ABCDEF/{} failed",
    "https://discord.com/api/webhooks/1234567890/{}",
    "https://ci.example.org/hooks/{}",
    "Cookie: theme=dark; sid={}",
    "Set-Cookie: sid={}; Path=/",
    "{{'Cookie': 'sid={}'}}",
    "mysql --password {} -h db",
    "Command '['deploy', '--password', '{}']' returned 1",
    "curl -u alice:{} https://example.org",
    "curl -sSu 'alice:{}' https://example.org",
    "OTHER_DB_PASS={}",
    "environ({{'SMTP_PWD': '{}'}})",
    "sshpass -p {} ssh board",
)
_TRACE = 8


@dataclass(frozen=True)
class Planted:
    variables: dict[str, str]
    """For the environment of the run, and of nothing after it."""
    arguments: tuple[str, ...]
    """For `--args`. One is a variable's value, and nothing beside it says that it is secret."""
    log: str
    """All of them, spelled in many ways, and others that only their shape gives away."""
    traces: frozenset[str]

    @property
    def script(self):
        """Lines that print the log. They hold none of its secrets in a form that can be read."""
        return f"print(bytes.fromhex({self.log.encode().hex()!r}).decode(), flush=True)\n"

    def found_in(self, text):
        """Every eight letters of a secret that `text` holds, whatever parts them."""
        letters = _letters(text)
        return sorted(trace for trace in self.traces if trace in letters)


def plant(seed):
    chance = random.Random(seed)

    def word(size):
        return "".join(chance.choices(string.ascii_letters + string.digits, k=size - 2)) + "7q"

    def password():
        return word(10) + chance.choice(["", *"@/+ '\"\\&%$é"]) + word(chance.randint(8, 24))

    variables = {name: password() for name in chance.sample(NAMES, 4)}
    known = [*variables.values(), given := password(), in_url := word(16), hook := word(24)]
    variables["DATABASE_URL"] = f"postgres://app:{in_url}@db.example.org/app"
    variables["ALERT_WEBHOOK"] = f"https://alerts.example.org/in/{hook}"
    shaped = [word(24) for _ in SHAPES]
    lines = [spell(value) for value in known for spell in chance.sample(SPELLINGS, 5)]
    encoded = [base64.b64encode(f"me:{value}".encode()).decode()[4:-4] for value in known]
    lines += [shape.format(value) for shape, value in zip(SHAPES, shaped, strict=True)]
    chance.shuffle(lines)
    cores = map(_letters, (*known, *shaped, *encoded))
    traces = {core[at : at + _TRACE] for core in cores for at in range(len(core) - _TRACE + 1)}
    arguments = ("--password", given, known[0])
    return Planted(variables, arguments, "\n--\n".join(lines) + "\n", frozenset(traces))


def _letters(text):
    return re.sub(r"\x1b\[[\d;]*m|[^A-Za-z0-9]", "", text)
