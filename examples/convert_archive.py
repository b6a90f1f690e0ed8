"""Converts DICOM trees, slides, JPEG and JPEG 2000 to HTJ2K on a Dask cluster. Run it again to do what is left.

python examples/convert_archive.py archive/ fast/ [--scheduler tcp://host:8786]
"""

import argparse
import sys

import distributed

import undula

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive")
    parser.add_argument("output")
    parser.add_argument("--scheduler", help="by default, worker processes start on this machine")
    args = parser.parse_args()
    with distributed.Client(args.scheduler) as client:  # type: ignore[no-untyped-call]
        report = undula.dask.transcode(args.archive, args.output, client=client)
    print(f"{report.converted} converted, {report.copied} copied, {report.done_before} done before")
    for path, reason in report.failed:
        print(f"failed: {path!r}: {reason!r}")
    sys.exit(1 if report.failed else 0)
