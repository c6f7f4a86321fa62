"""Runs a study on workers that SLURM starts: python deploy/slurm.py study.toml --jobs 10 --queue normal

Run it on a node that the compute nodes can reach, in an environment that they share. It needs dask-jobqueue
and cryptography.
"""

import socket

import click
from dask_jobqueue import SLURMCluster

import ctsdask as cts
from ctsdask.study.summary import run_summary


@click.command(help=__doc__)
@click.argument("plan")
@click.option("--jobs", default=10, show_default=True, help="SLURM jobs, of one worker each.")
@click.option("--cores", default=4, show_default=True, help="Of each job, with 1.5 GB of memory each.")
@click.option("--queue", help="The partition.")
@click.option("--account", help="The account to charge.")
@click.option("--walltime", default="02:00:00", show_default=True)
@click.option("--host", default=socket.gethostname, help="This node's name or address on the cluster's own network.")
def main(plan: str, jobs: int, cores: int, host: str, **slurm: str | None) -> None:
    with SLURMCluster(
        cores=cores,
        processes=1,
        memory=f"{1536 * cores}MiB",
        # Other users share these nodes, so both ends must show a certificate that is made for this run.
        security=True,
        shared_temp_directory=".",
        scheduler_options={"host": host, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
        **slurm,
    ) as cluster:
        cluster.scale(jobs=jobs)
        try:
            click.echo(run_summary(cts.run_study(plan, scheduler=cluster)))
        except cts.CtsdaskError as error:
            raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
