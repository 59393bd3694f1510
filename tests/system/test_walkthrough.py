"""Runs docs/walkthrough.md: each command after "$ ", against the output shown below it."""
import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs/walkthrough.md"
FOLDER = "/var/tmp/walkthrough"
KEY = "sk-walkthrough-0123456789"


def steps():
    text = "".join(re.findall(r"```console\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", text, re.MULTILINE)


def as_pattern(shown):
    """Three dots stand for anything."""
    return ".*".join(map(re.escape, " ".join(shown.split()).split("...")))


def follow(lab, internet, curl_image):
    lab.sh(f"""mkdir {FOLDER}; cd {FOLDER}; echo {KEY} >key.txt; git init -q project; cd project
        echo goodbye >greeting.txt; echo TOKEN=1 >.env; echo .env >.git/info/exclude; git add .
        git -c user.name=test -c user.email=test@example.com commit -qm first""")
    assert len(steps()) > 8
    try:
        for command, shown in steps():
            command = command.replace("my-agent", curl_image)
            output = lab.sh(f"cd {FOLDER}/project; set +o pipefail; ({command}) 2>&1 || true")
            assert re.fullmatch(as_pattern(shown), " ".join(output.split())), (command, output)
        assert [each["headers"]["authorization"] for each in internet.requests()] == [
            f"Bearer {KEY}"]
    finally:
        lab.sh(f"alcove rm -f coder || true; alcove secret rm -f API_KEY; rm -r {FOLDER}")


def test_the_walkthrough(lab, internet, curl_image):
    follow(lab, internet, curl_image)
