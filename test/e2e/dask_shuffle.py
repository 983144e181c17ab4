"""A client of the Dask scheduler in its argument. It shuffles on two workers, and prints what they did, as JSON."""

import json
import sys

import dask.array
import dask.bag
import numpy
from distributed import Client

with Client(sys.argv[1], timeout=90) as client:
    client.wait_for_workers(2, timeout=120)

    # Every block of columns needs a piece of every block of rows.
    rows = dask.array.arange(2**20, chunks=2**17).reshape(1024, 1024)
    columns = rows.rechunk((1024, 128), method="p2p")
    assert numpy.array_equal(columns.compute(), numpy.arange(2**20).reshape(1024, 1024))

    groups = dask.bag.range(20000, npartitions=8).groupby(lambda number: number % 7, shuffle="tasks")
    sums = groups.starmap(lambda key, numbers: (key, sum(numbers))).compute()
    assert dict(sums) == {key: sum(range(key, 20000, 7)) for key in range(7)}

    print(json.dumps(client.run(lambda dask_worker: [each["who"] for each in dask_worker.transfer_incoming_log])))
