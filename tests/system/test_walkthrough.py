"""Runs pages of the manual: each command after "$ ", against the output shown below it."""
import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs"
FOLDER = "/var/tmp/walkthrough"
KEY = "sk-walkthrough-0123456789"


def steps(page):
    text = "".join(re.findall(r"```console\n(.*?)```", (MANUAL / page).read_text(), re.DOTALL))
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", text, re.MULTILINE)


def as_pattern(shown):
    """Three dots stand for anything."""
    return ".*".join(map(re.escape, " ".join(shown.split()).split("...")))


def follow(lab, internet, curl_image, page="walkthrough.md"):
    """Each page sends the key once."""
    lab.sh(f"""mkdir {FOLDER}; cd {FOLDER}; echo {KEY} >key.txt; git init -q project; cd project
        echo goodbye >greeting.txt; echo TOKEN=1 >.env; echo .env >.git/info/exclude; git add .
        git -c user.name=test -c user.email=test@example.com commit -qm first""")
    assert len(steps(page)) > 8
    try:
        for command, shown in steps(page):
            command = command.replace("my-agent", curl_image)
            output = lab.sh(f"cd {FOLDER}/project; set +eo pipefail; ({command}) 2>&1 || true")
            assert re.fullmatch(as_pattern(shown), " ".join(output.split())), (command, output)
        assert [each["headers"]["authorization"] for each in internet.requests()] == [
            f"Bearer {KEY}"]
    finally:
        lab.sh("alcove rm -f coder job try-{1,2,3} || true; alcove secret rm -f API_KEY || true; "
               f"rm -r {FOLDER}")


@pytest.mark.parametrize("page", ["walkthrough.md", "how-to.md"])
def test_a_page_of_examples(lab, internet, curl_image, page):
    follow(lab, internet, curl_image, page)
