// A TensorBoard event file is a series of TFRecords, each holding one `Event` protocol buffer.

const CASTAGNOLI_POLYNOMIAL = 0x82f63b78;
const CRC_MASK_DELTA = 0xa282ead8;

// Field numbers, from TensorFlow's event.proto and summary.proto.
const EVENT = { wallTime: 1, step: 2, fileVersion: 3, summary: 5 };
const SUMMARY = { value: 1 };
const VALUE = { tag: 1, simpleValue: 2 };
const WIRE_TYPE = { varint: 0, fixed64: 1, delimited: 2, fixed32: 5 };

/** Bit by bit, as records are short. */
function crc32c(bytes: Uint8Array): number {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? CASTAGNOLI_POLYNOMIAL : 0);
  }
  return ~crc >>> 0;
}

function maskedCrc(bytes: Uint8Array): Uint8Array {
  const crc = crc32c(bytes);
  const masked = Buffer.alloc(4);
  masked.writeUInt32LE((((crc >>> 15) | (crc << 17)) + CRC_MASK_DELTA) >>> 0);
  return masked;
}

function record(...fields: Uint8Array[]): Uint8Array {
  const payload = Buffer.concat(fields);
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(payload.length));
  return Buffer.concat([length, maskedCrc(length), payload, maskedCrc(payload)]);
}

function varint(value: number): Uint8Array {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest >= 128n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Uint8Array.from([...bytes, Number(rest)]);
}

function field(number: number, wireType: number, ...content: Uint8Array[]): Uint8Array {
  return Buffer.concat([varint((number << 3) | wireType), ...content]);
}

function bytesField(number: number, parts: Uint8Array[]): Uint8Array {
  const content = Buffer.concat(parts);
  return field(number, WIRE_TYPE.delimited, varint(content.length), content);
}

function doubleField(number: number, value: number): Uint8Array {
  const content = Buffer.alloc(8);
  content.writeDoubleLE(value);
  return field(number, WIRE_TYPE.fixed64, content);
}

function floatField(number: number, value: number): Uint8Array {
  const content = Buffer.alloc(4);
  content.writeFloatLE(value);
  return field(number, WIRE_TYPE.fixed32, content);
}

/** The first record of a file, whose name must contain "tfevents". `wallTime` is in seconds since 1970. */
export function eventFileHeader(wallTime: number): Uint8Array {
  return record(doubleField(EVENT.wallTime, wallTime), bytesField(EVENT.fileVersion, [Buffer.from("brain.Event:2")]));
}

/** One record with the scalars of one step. `wallTime` is in seconds since 1970. */
export function scalarEvent(step: number, wallTime: number, scalars: Record<string, number>): Uint8Array {
  const values = Object.entries(scalars).map(([tag, value]) =>
    bytesField(SUMMARY.value, [bytesField(VALUE.tag, [Buffer.from(tag)]), floatField(VALUE.simpleValue, value)]),
  );
  return record(
    doubleField(EVENT.wallTime, wallTime),
    field(EVENT.step, WIRE_TYPE.varint, varint(step)),
    bytesField(EVENT.summary, values),
  );
}
