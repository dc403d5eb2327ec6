"""Uploads to S3 over several connections, since one gets only 45 to 90 MB/s.

The object appears whole with the last request. Until then its parts are invisible, and billed.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import fsspec

PART_BYTES, CONNECTIONS = 8 * 2**20, 16  # for one object
_POOL = 64  # connections of one process
_SHARD = re.compile(r"\d{6}\.tar")


def options() -> dict[str, Any]:
    """For s3fs, under the user's own."""
    own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    return {"config_kwargs": {"max_pool_connections": _POOL} | own}


def upload(fs: Any, path: str, data: memoryview, only_if_new: bool) -> None:
    """s3fs's own upload would copy all of the data first, and then wait for each round of parts."""
    bucket, key, _ = fs.split_path(path)
    where, condition = {"Bucket": bucket, "Key": key}, {"IfNoneMatch": "*"} if only_if_new else {}
    if len(data) <= PART_BYTES:
        fs.call_s3("put_object", Body=bytes(data), **where, **condition)
        return
    where["UploadId"] = fs.call_s3("create_multipart_upload", **where)["UploadId"]

    def send(number: int) -> dict[str, Any]:
        body = bytes(data[(number - 1) * PART_BYTES : number * PART_BYTES])
        answer = fs.call_s3("upload_part", PartNumber=number, Body=body, **where)
        return {"PartNumber": number, "ETag": answer["ETag"]}

    try:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            parts = {"Parts": list(pool.map(send, range(1, 1 - (-len(data) // PART_BYTES))))}
        fs.call_s3("complete_multipart_upload", MultipartUpload=parts, **where, **condition)
    except BaseException:
        with suppress(Exception):
            fs.call_s3("abort_multipart_upload", **where)
        raise


def abort_uploads(fs: Any, folder: str) -> None:
    """Drop the parts of this folder's shards that killed runs left."""
    bucket, key, _ = fs.split_path(folder)
    prefix = f"{key}/" if key else ""
    for left in fs.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix).get(
        "Uploads", []
    ):
        if _SHARD.fullmatch(left["Key"].removeprefix(prefix)):
            fs.abort_mpu(bucket, left["Key"], left["UploadId"])
