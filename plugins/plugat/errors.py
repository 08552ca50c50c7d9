"""The errors that a user can put right. Each message is one line that names the cause."""


class PlugatError(Exception):
    """Base of every error that comes from a caller's input and not from a bug."""


class InputError(PlugatError, ValueError):
    """An argument, option or text is invalid or past a limit."""


class DataError(InputError):
    """A data file or one of its rows cannot be read."""


class ModelError(PlugatError):
    """A base model cannot be found, or is of a kind that plugat does not run."""


class PluginError(PlugatError):
    """A plugin file is missing, damaged or malformed."""


class IncompatiblePluginError(PluginError):
    """A sound plugin was made for another base model."""
