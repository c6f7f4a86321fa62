"""The parts of libraries that we use though they are not public, so that a release that changes one is named here.

Nothing of ours is imported at the top, since that import is what such a release breaks.
"""

import ast
import dataclasses
import inspect
import pkgutil
import re
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

PACKAGE = Path(__file__).parents[1] / "ctsdask"
USERS = {
    "dask": "engine/dask_internals.py",
    "distributed": "engine/dask_internals.py",
    "numba": "kernels/compiling.py",
    "rdata": "readers/r/parser.py",
    "zarr": "store/shards.py",
    "zarrs": "store/shards.py",
}
PUBLIC_MODULES = re.compile(
    r"xarray|distributed|dask(\.(array|optimization|task_spec|threaded|tokenize))?|rdata\.parser"
    r"|numba|zarr(\.(buffer|codecs|storage))?"
)

# Each with the parameters that we pass by place or by name, or that our subclass is given.
PARTS = {
    "dask.array:optimize": "dsk keys",
    "dask.base:get_scheduler": "",
    "dask.system:CPU_COUNT": "",
    "distributed.client:Client._close": "",
    "distributed.client:Client._reconnect": "",
    "distributed.client:ClosedClientError": "",
    "distributed.client:FutureCancelledError": "",
    "rdata.parser._parser:format_float_with_scipen": "number scipen",
    "rdata.parser._parser:parse_r_object_info": "info_int",
    "rdata.parser._xdr:ParserXDR": "data expand_altrep altrep_constructor_dict",
    "rdata.parser._xdr:ParserXDR._parse_array": "self dtype",
    "rdata.parser._xdr:ParserXDR._parse_array_values": "self dtype length",
    "rdata.parser._xdr:ParserXDR._parse_bytecode": "self reference_list bytecode_rep_list",
    "rdata.parser._xdr:ParserXDR.parse_R_object": "self reference_list bytecode_rep_list info_int",
    "rdata.parser._xdr:ParserXDR.parse_all": "self",
    "rdata.parser._xdr:ParserXDR.parse_extra_info": "self versions",
    "rdata.parser._xdr:ParserXDR.parse_int": "self",
    "zarr.core.array_spec:ArrayConfig.from_dict": "data",
    "zarr.core.array_spec:ArraySpec": "shape dtype fill_value config prototype",
    "zarr.core.common:concurrent_map": "items func limit",
    "zarr.core.metadata:ArrayV3Metadata.from_dict": "data",
    "zarr.core.metadata:ArrayV3Metadata.to_buffer_dict": "self prototype",
    "zarr.core.sync:sync": "coro",
    "zarrs:ZarrsCodecPipeline.from_array_metadata_and_store": "array_metadata store",
    "zarrs:ZarrsCodecPipeline.read": "self batch_info out",
    "zarrs:ZarrsCodecPipeline.write": "self batch_info value",
}


@contextmanager
def relying_on(library, part):
    try:
        yield
    except Exception as error:
        problem = f"{library} {version(library)} has changed {part} ({error!r})."
        pytest.fail(f"{problem} Adapt ctsdask/{USERS[library]}, or cap {library} in pyproject.toml.", pytrace=False)


@pytest.mark.parametrize(("name", "parameters"), PARTS.items())
def test_a_private_part_is_still_there(name, parameters):
    with relying_on(re.split(r"\W", name)[0], name):
        part, expected = pkgutil.resolve_name(name), parameters.split()
        assert not expected or list(inspect.signature(part).parameters)[: len(expected)] == expected


def test_dask_still_does_what_it_does_not_document():
    import dask
    import dask.array as da

    with relying_on("dask", "what is imported from it"):
        from ctsdask.engine import dask_internals
    with relying_on("dask", "Task's _data_producer"):
        assert dask_internals.reading_task("key", int).data_producer
    with relying_on("dask", "the key under which from_array keeps its array"):
        wrapped = type("Wrapped", (), {"shape": (2,), "ndim": 1, "dtype": np.dtype(float), "__getitem__": None})()
        assert dask_internals.wrapped_by(da.from_array(wrapped, name="a", meta=np.empty(0))) is wrapped
    with relying_on("dask", "the callbacks of its local schedulers"):
        done = {}
        dask.get({"key": (abs, -1)}, ["key"], callbacks=dask_internals.after_each_task(done.__setitem__))
        assert done == {"key": 1}


def test_the_configured_scheduler_still_leads_to_its_client(cluster):
    from distributed import Client

    from ctsdask.engine.dask_internals import default_client

    with Client(cluster) as client, relying_on("distributed", "what get_scheduler gives for a client"):
        assert default_client() is client


def test_a_worker_still_tells_its_limits_and_the_state_of_a_task(cluster):
    from distributed import Client, get_worker

    from ctsdask.engine.dask_internals import is_cancelled, worker_limits

    def asked():
        worker = get_worker()
        return worker_limits(worker), worker.state.tasks["asked"].state, is_cancelled(worker, "asked")

    with Client(cluster) as client, relying_on("distributed", "a worker's state and memory manager"):
        (threads, memory), *state = client.submit(asked, key="asked").result()
        assert (threads, memory > 0, state) == (1, True, ["executing", False])


def test_rdata_still_reads_from_the_file_that_its_parser_holds():
    with relying_on("rdata", "ParserXDR.file"):
        from rdata.parser._xdr import ParserXDR

        parser = ParserXDR(memoryview(b"\0\0\0\1\0\0\0\7"), expand_altrep=True, altrep_constructor_dict={})
        parser.file.seek(4)
        assert parser.parse_int() == 7


def test_both_pipelines_still_take_our_requests(tmp_path):
    with relying_on("zarr", "what is imported from it, or an array's metadata"):
        from ctsdask.files.location import Location
        from ctsdask.store.arrays import StoredArray
        from ctsdask.store.shards import Shards

        location, values = Location.of(tmp_path), np.arange(8.0).reshape(4, 2)
        array = StoredArray.create(location, "a", "", sizes={"cpg": 4, "sample": 2}, dtype=values.dtype, fill=np.inf)
        shards = Shards(location, "a", array.metadata)
    with relying_on("zarrs", "its pipeline's fields"):
        pipeline, _ = shards._opened()
        assert {"impl", "python_impl", "store"} <= {field.name for field in dataclasses.fields(pipeline)}
        assert pipeline.impl is not None
    for library in ("zarrs", "zarr"):
        with relying_on(library, "the requests that its pipeline takes"):
            shards.write(0, values := values + 1)
            shards.read([(1, 3, 0)], read := np.empty((2, 2)))
            np.testing.assert_array_equal(read, values[1:3])
        pipeline.impl = None


def test_only_one_module_imports_what_a_library_keeps_to_itself():
    found = set()
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module or ""] if isinstance(node, ast.ImportFrom) else names:
                if (library := name.partition(".")[0]) in {"xarray", *USERS} and not PUBLIC_MODULES.fullmatch(name):
                    found.add((library, file.relative_to(PACKAGE).as_posix()))
    assert found == set(USERS.items())
