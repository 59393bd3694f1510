"""One benchmark a file. Each has `def measure(hosts: Hosts, rounds: int) -> Iterable[Result]`."""
