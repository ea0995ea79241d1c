"""What can be checked of the image without a Docker engine."""

import re
import tomllib
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).parents[2]
DOCKERFILE = (CHECKOUT / "Dockerfile").read_text().replace("\\\n", "")
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())


def sent_to_the_build():
    return re.findall(r"^!(.+)", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE)


def test_the_image_has_every_package_and_extra_and_the_charts_user():
    assert set(PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]) < set(sent_to_the_build())
    extras = set(re.search(r'"\.\[(.+)\]"', DOCKERFILE)[1].split(","))
    assert extras == PROJECT["project"]["optional-dependencies"].keys() - {"all", "dev", "sandbox"}
    ids = yaml.safe_load((CHECKOUT / "helm" / "values.yaml").read_text())["podSecurityContext"]
    assert f"USER {ids['runAsUser']}:{ids['runAsGroup']}\n" in DOCKERFILE
    assert f"--uid {ids['runAsUser']} " in DOCKERFILE
