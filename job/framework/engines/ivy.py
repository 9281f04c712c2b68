"""Fetching Maven packages with the Ivy that comes with PySpark."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from job.framework.engines.java import find_java
from job.framework.errors import JobError

_RETRIEVED_NAME = "[organisation]_[artifact]-[revision](-[classifier]).[ext]"


def fetch(jar: Path, packages: Sequence[str], repositories: Sequence[str], scratch: Path) -> Path:
    java = find_java()
    if not java:
        raise JobError("--package needs Java to fetch with. Install Java 17, or use --jar.")
    ElementTree(_ivy_module(packages)).write(scratch / "ivy.xml")
    ElementTree(_ivy_settings(repositories)).write(scratch / "settings.xml")
    command = [
        *(java, "-jar", str(jar)),
        *("-ivy", "ivy.xml", "-settings", "settings.xml", "-cache", "cache", "-warn"),
        *("-retrieve", f"{scratch}/jars/{_RETRIEVED_NAME}", "-types", "jar", "bundle"),
    ]
    ivy = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
    if ivy.returncode or not (scratch / "jars").is_dir():
        said = ivy.stdout + ivy.stderr
        causes = re.findall(r"^\s*:: (\S+#.+)$", said, re.MULTILINE) or said.splitlines()[:1]
        listed = "".join(f"\n  {cause}" for cause in dict.fromkeys(causes))
        raise JobError(
            f"Could not fetch {', '.join(packages)}.{listed}\n"
            "Check the coordinates and the network, or name another --repository."
        )
    return scratch / "jars"


def _ivy_module(packages: Sequence[str]) -> Element:
    module = Element("ivy-module", version="2.0")
    SubElement(module, "info", organisation="local", module="pipelines")
    dependencies = SubElement(module, "dependencies")
    for package in packages:
        group, artifact, version = package.split(":")
        SubElement(
            dependencies, "dependency", org=group, name=artifact, rev=version, conf="default"
        )
    # The runtime supplies these, and a second copy would clash with it.
    SubElement(dependencies, "exclude", org="org.scala-lang", module="scala-library")
    spark = "spark-(core|sql|sql-api|catalyst|mllib|streaming|tags|hive)_.*"
    SubElement(dependencies, "exclude", org="org.apache.spark", module=spark, matcher="regexp")
    return module


def _ivy_settings(repositories: Sequence[str]) -> Element:
    settings = Element("ivysettings")
    SubElement(settings, "settings", defaultResolver="all")
    chain = SubElement(SubElement(settings, "resolvers"), "chain", name="all", returnFirst="true")
    for number, root in enumerate([{"root": url} for url in repositories] or [{}]):
        SubElement(chain, "ibiblio", root, name=f"repository-{number}", m2compatible="true")
    return settings
