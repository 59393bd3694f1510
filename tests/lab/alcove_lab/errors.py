"""The one exception that the lab reports to its user."""


class LabError(Exception):
    """Its message names the cause and the way out."""
