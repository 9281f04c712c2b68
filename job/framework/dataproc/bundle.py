"""A bundle: main.py, a zip and jars, under the hash of the manifest that lists their hashes."""

from __future__ import annotations

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from infra.model import Append, Column, Table
from job.framework import storage
from job.framework.cli.arguments import spelled
from job.framework.dataproc.driver import driver_options
from job.framework.dataproc.jar_contents import JarContents, inspect_jar
from job.framework.errors import JobError
from job.pipeline import Pipeline

MAIN, ZIP, MANIFEST = "main.py", "code.zip", "manifest.json"
# What the driver knows in a bundle whose manifest lists no options, beside its pipelines' own.
_FIRST_OPTIONS = """
    --to --replace-day --date --max-rejects --rejects --column --set --encoding --date-format
    --decimal --missing --scratch --table-id --is-sample --time-limit --report-to
"""
# Each lifts a guard, so a driver that lacks one already does what it asks for.
_WAIVERS = {"--sample", "--allow-loss"}


@dataclass(frozen=True)
class Bundle:
    manifest: bytes
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Empty for a published bundle, whose files lie in `source`."""
    source: str | None = None

    @property
    def hash(self) -> str:
        return _digest(self.manifest)[:20]

    @property
    def jars(self) -> dict[str, JarContents]:
        return {jar["file"]: JarContents(**jar["contents"]) for jar in self._facts["jars"]}

    @property
    def container_image(self) -> str | None:
        image: str | None = self._facts["container_image"]
        return image

    @property
    def pipelines(self) -> list[str]:
        return list(self._facts["tables"])

    def knows(self, option: str) -> bool:
        return option in self._facts.get("options", ())

    def tables(self, pipeline: str) -> list[Table]:
        """The one that it writes, then those that it needs, as declared when the bundle was built.

        They have only what the live check looks at: a name and columns.
        """
        tables = self._facts["tables"]
        if pipeline not in tables:
            raise JobError(f"Bundle {self.hash} has no {pipeline}, only {', '.join(tables)}.")
        return [
            Table(
                name=facts["name"],
                description="",
                columns=[Column.from_api(column) for column in facts["columns"]],
                write=Append(),
            )
            for facts in (tables[pipeline], *tables[pipeline].get("needs", ()))
        ]

    def without_unknown_waivers(self, arguments: Sequence[str]) -> list[str]:
        return [each for each in arguments if each not in _WAIVERS or self.knows(each)]

    def unknown_options(self, arguments: Sequence[str], pipeline: Pipeline) -> list[str]:
        """Those at which its driver would stop, minutes after the start."""
        own = [spelled(option.name) for option in pipeline.options]
        known = self._facts.get("options") or [*_FIRST_OPTIONS.split(), *own]
        given = {argument.partition("=")[0] for argument in arguments if argument.startswith("--")}
        return sorted(given.difference(known))

    def publish(self, bundles: str) -> bool:
        """False if it was there already. The manifest goes last, and marks a whole bundle."""
        folder = storage.join(bundles, self.hash)
        present = {file.path for file in storage.list_folder(folder)}
        names = [*self._facts["files"], MANIFEST]
        missing = [name for name in names if storage.join(folder, name) not in present]
        for name in missing:
            storage.write_once(storage.join(folder, name), self._content(name))
        return bool(missing)

    @cached_property
    def _facts(self) -> dict[str, Any]:
        return dict(json.loads(self.manifest))

    def _content(self, name: str) -> bytes:
        if name == MANIFEST:
            return self.manifest
        if not self.source:
            return self.files[name]
        content = storage.read_bytes(storage.join(self.source, name))
        if _digest(content) != self._facts["files"][name]:
            raise _altered(self.source, name)
        return content


def build_bundle(
    code: Mapping[str, bytes],
    jars: Sequence[Path],
    tables: Mapping[str, Sequence[Table]],
    container_image: str | None,
) -> Bundle:
    files = {MAIN: code["job/framework/dataproc/driver.py"], ZIP: _zip(code)}
    described = []
    for jar in jars:
        content = jar.read_bytes()
        # Spark keeps jars by file name, and takes lists of them apart at commas.
        name = f"jars/{re.sub(r'[^A-Za-z0-9._-]', '_', jar.stem)}-{_digest(content)[:8]}.jar"
        if name not in files:
            files[name] = content
            described.append({"file": name, "contents": asdict(inspect_jar(jar))})
    facts = {
        "files": {name: _digest(content) for name, content in files.items()},
        "jars": described,
        "container_image": container_image,
        "tables": {
            pipeline: _table_facts(written) | {"needs": list(map(_table_facts, needs))}
            for pipeline, (written, *needs) in tables.items()
        },
        "options": driver_options(),
    }
    return Bundle(json.dumps(facts, indent=1, sort_keys=True).encode(), files)


def published_bundle(named: str, bundles: str) -> Bundle:
    """By its hash among `bundles`, or by its gs:// address."""
    folder = (named if storage.is_remote(named) else storage.join(bundles, named)).rstrip("/")
    manifest = storage.join(folder, MANIFEST)
    if not storage.stat(manifest):
        raise JobError(
            f"No bundle at {folder}. Publish one with --publish-only, or give the gs:// address "
            "of another environment's."
        )
    bundle = Bundle(storage.read_bytes(manifest), source=folder)
    if bundle.hash != PurePosixPath(folder).name:
        raise _altered(folder, MANIFEST)
    return bundle


def _altered(folder: str, name: str) -> JobError:
    return JobError(f"{folder}/{name} is not what was published. Delete it, and publish again.")


def _table_facts(table: Table) -> dict[str, Any]:
    return {"name": table.name, "columns": table.api_schema()}


def _zip(files: Mapping[str, bytes]) -> bytes:
    """The same bytes on any machine: sorted, undated, and not left to a version of zlib."""
    # Python finds a namespace package in a zip only by its folder's own entry.
    folders = {f"{up}/" for name in files for up in PurePosixPath(name).parents[:-1]}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted({*files, *folders}):
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            entry.external_attr = (0o40755 if name in folders else 0o100644) << 16
            archive.writestr(entry, files.get(name, b""))
    return buffer.getvalue()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
