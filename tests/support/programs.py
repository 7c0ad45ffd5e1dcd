"""Programs that tests run: the one on PATH, or else conda-forge's."""

from skillway.dev.programs import find_program, installed_program

_PACKAGES = {
    **dict.fromkeys(("node", "npm", "npx"), "nodejs=22"),
    # The default build brings CUDA with it.
    "ollama": "ollama * cpu*",
}


def program(name, package=None):
    """A package with a version, such as "nodejs=22", is installed even if PATH has the name."""
    if package and "=" in package:
        return installed_program(name, package)
    return find_program(name, package or _PACKAGES.get(name))
