"""Prints the digests of the skills in the given files, and the skillway modules that made them."""

import json
import sys

from skillway.skill_services.loading import load_services

digests = {
    str(skill.contract): skill.contract.digest
    for service in load_services(sys.argv[1:])
    for skill in service.skills
}
modules = [m.__file__ for name, m in sys.modules.items() if name.split(".")[0] == "skillway"]
print(json.dumps({"digests": digests, "modules": modules}))
