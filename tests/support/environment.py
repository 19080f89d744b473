"""Environment variables that isolate LymphPlanner from the developer's own files."""

_DIRECTORY_VARIABLES = {
    "XDG_CONFIG_HOME": "config",
    "XDG_STATE_HOME": "state",
    "XDG_CACHE_HOME": "cache",
    "XDG_DATA_HOME": "data",
    "XDG_CONFIG_DIRS": "site",
    # platformdirs reads these on Windows.
    "WIN_PD_OVERRIDE_LOCAL_APPDATA": "data",
    "WIN_PD_OVERRIDE_COMMON_APPDATA": "site",
}


def make_isolated_environment(root_directory):
    """Return variables that put the settings, state, cache and data under `root_directory`."""
    variables = {name: str(root_directory / path) for name, path in _DIRECTORY_VARIABLES.items()}
    return variables | {"LYMPHPLANNER_SETTINGS": ""}
