"""Writes test/fixtures/parquet/checksums.parquet."""
import pyarrow as pa
import pyarrow.parquet as pq

CODECS = ["none", "snappy", "gzip", "zstd", "brotli", "lz4"]
words = ["needle", "hay", None, "hay", "straw", "hay"]
columns = {codec: words for codec in CODECS}
columns["lz4"] = words[:3] + [None] * 3  # The second row group has an empty dictionary.
columns["score"] = [0.5, 1, 2, None, 4, 5]
columns["turns"] = [[{"role": "user", "content": word}] * (at % 3) for at, word in enumerate(words)]
pq.write_table(
    pa.table(columns),
    "test/fixtures/parquet/checksums.parquet",
    row_group_size=3,
    compression={codec: codec for codec in CODECS},
    data_page_version="2.0",
    write_page_checksum=True,
    write_statistics=False,
    store_schema=False,
)
