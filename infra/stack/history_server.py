"""The Persistent History Server: a one-machine cluster that shows finished Spark runs."""

from infra.model.settings import Settings
from infra.stack.bindings import Construct, address
from infra.stack.bindings import dataproc_cluster as dataproc
from infra.stack.network import Network
from infra.stack.project import Account, Project, spread_of
from infra.stack.storage import Bucket

# For the machine, Dataproc's fee and the disk below, at us-central1's list prices.
MONTHLY_DOLLARS = 65
_MACHINE = "e2-standard-2"
_DISK_GB = 50


class HistoryServer(Construct):
    def __init__(
        self, scope: Construct, name: str, *, project: Project, network: Network, logs: Bucket
    ) -> None:
        super().__init__(scope, name)
        settings = project.settings
        account = Account(self, "history", "Runs the Spark history server.", project=project)
        grants = [
            project.grant(account.principal, "roles/dataproc.worker"),
            logs.grant(account.principal, "roles/storage.objectAdmin"),
        ]
        self.cluster = dataproc.DataprocCluster(
            self,
            "cluster",
            project=settings.project,
            region=settings.region,
            name=settings.history_cluster,
            labels=settings.labels,
            cluster_config=_cluster_config(settings, network, logs, account),
            depends_on=[*project.apis.enabled, *network.resources, spread_of(self, grants)],
        )

    @property
    def url(self) -> str:
        ports = f"{address(self.cluster)}.cluster_config[0].endpoint_config[0].http_ports"
        return f'${{lookup({ports}, "Spark History Server", "")}}'


def _cluster_config(
    settings: Settings, network: Network, logs: Bucket, account: Account
) -> dataproc.DataprocClusterClusterConfig:
    return dataproc.DataprocClusterClusterConfig(
        # Left unnamed, Dataproc creates two buckets that a destroy would leave behind.
        staging_bucket=logs.resource.name,
        temp_bucket=logs.resource.name,
        # No scopes: the service adds its own, and the difference replaces the cluster each time.
        gce_cluster_config=dataproc.DataprocClusterClusterConfigGceClusterConfig(
            subnetwork=network.subnet,
            internal_ip_only=True,
            service_account=account.resource.email,
        ),
        master_config=dataproc.DataprocClusterClusterConfigMasterConfig(
            num_instances=1,
            machine_type=_MACHINE,
            disk_config=dataproc.DataprocClusterClusterConfigMasterConfigDiskConfig(
                boot_disk_type="pd-standard", boot_disk_size_gb=_DISK_GB
            ),
        ),
        software_config=dataproc.DataprocClusterClusterConfigSoftwareConfig(
            image_version=settings.runtime.cluster_image,
            override_properties={
                "dataproc:dataproc.allow.zero.workers": "true",
                "spark:spark.history.fs.logDirectory": str(settings.event_logs),
                # Each look lists the bucket, which is billed. Spark's default is 10s.
                "spark:spark.history.fs.update.interval": "300s",
            },
        ),
        endpoint_config=dataproc.DataprocClusterClusterConfigEndpointConfig(
            enable_http_port_access=True
        ),
    )
