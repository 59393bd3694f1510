"""What the servers have heard, for the tests to read."""


def note(kind, text):
    with open(f"{kind}.log", "a") as log:
        print(text, file=log)
