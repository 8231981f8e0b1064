import { createHash } from "node:crypto";
import type { Metadata, Sharp } from "sharp";
import { errorMessage, InputError } from "../base/errors.js";
import { readUpTo, refuseLfsPointer } from "./files.js";

/** Rows from the top, with a red, a green and a blue byte for each pixel. */
export interface Image {
  width: number;
  height: number;
  pixels: Uint8Array;
}

/** A small file can unpack to any size. This lets a 108-megapixel photograph through. */
const MAX_PIXELS = 120e6;
/** JPEG's own limit. Resizing takes memory in proportion to an edge, however thin the image. */
const MAX_EDGE = 65_535;
/** Holds the largest image unpacked, at 16 bits in each of four channels. */
const MAX_FILE_BYTES = 2 ** 30;
/** sharp also draws SVG, which is a document and not a picture. */
const FORMATS = ["jpeg", "png", "webp", "gif", "tiff", "heif"];
const SAVE_AGAIN = "Save it again as JPEG, PNG, WebP, GIF, TIFF or AVIF.";

async function readBytes(path: string): Promise<Buffer> {
  const bytes = await readUpTo(path, MAX_FILE_BYTES);
  if (bytes) return bytes;
  throw new InputError(`an image file may have up to ${MAX_FILE_BYTES / 2 ** 30} GiB`, "Scale it down.", {
    file: path,
  });
}

/** The SHA-256 of the file's bytes. */
export async function imageHash(path: string): Promise<string> {
  return createHash("sha256")
    .update(await readBytes(path))
    .digest("hex");
}

interface Opened {
  bytes: Buffer;
  picture: Sharp;
  metadata: Metadata;
}

async function withImage<T>(path: string, use: (opened: Opened) => Promise<T>): Promise<T> {
  const at = { file: path };
  const bytes = await readBytes(path);
  refuseLfsPointer(bytes.toString("latin1", 0, 64), path);
  // Loaded here, so that commands without images start without libvips.
  const { default: sharp } = await import("sharp");
  try {
    // Pillow too ignores colour profiles and a decoder's warnings, and refuses a file that is cut short.
    const picture = sharp(bytes, { autoOrient: true, ignoreIcc: true, failOn: "error", limitInputPixels: false });
    const metadata = await picture.metadata();
    const { format, width, height } = metadata;
    if (!FORMATS.includes(format)) throw new InputError(`images of the type ${format} are not read`, SAVE_AGAIN, at);
    if (width * height > MAX_PIXELS || Math.max(width, height) > MAX_EDGE) {
      const limit = `${MAX_PIXELS / 1e6} million, with ${MAX_EDGE} on an edge`;
      const cause = `the image has ${width} by ${height} pixels, and the limit is ${limit}`;
      throw new InputError(cause, "Scale it down.", at);
    }
    return await use({ bytes, picture, metadata });
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError(`cannot read this as an image (${errorMessage(error).split("\n")[0]})`, SAVE_AGAIN, at);
  }
}

/** The pixels that transformers' `load_image` gives: upright by the EXIF orientation, in RGB, with alpha dropped. */
export function readImage(path: string): Promise<Image> {
  return withImage(path, async ({ picture, metadata }) => {
    const isInk = metadata.space === "cmyk";
    const converted = isInk ? picture.pipelineColourspace("cmyk").toColourspace("cmyk") : picture.toColourspace("srgb");
    const { data, info } = await converted.removeAlpha().raw().toBuffer({ resolveWithObject: true });
    return { width: info.width, height: info.height, pixels: isInk ? inkToLight(data) : data };
  });
}

/** Pillow's conversion, with no profile: red = (1 - cyan) (1 - black). */
function inkToLight(inks: Uint8Array): Uint8Array {
  return new Uint8Array((inks.length / 4) * 3).map((_, at) => {
    const pixel = 4 * Math.floor(at / 3);
    return Math.round(((255 - inks[pixel + (at % 3)]!) * (255 - inks[pixel + 3]!)) / 255);
  });
}

/**
 * For a request or a page. An upright JPEG or PNG that fits `maxEdge` goes byte for byte. A larger image is scaled
 * down to a JPEG, and any other becomes a PNG.
 */
export function imageDataUrl(path: string, maxEdge = Infinity): Promise<string> {
  const url = (format: string, bytes: Buffer): string => `data:image/${format};base64,${bytes.toString("base64")}`;
  return withImage(path, async ({ bytes, picture, metadata: { format, width, height, orientation = 1 } }) => {
    if (Math.max(width, height) > maxEdge) {
      const smaller = picture.resize(maxEdge, maxEdge, { fit: "inside" }).flatten({ background: "white" });
      return url("jpeg", await smaller.jpeg({ quality: 85 }).toBuffer());
    }
    const isPortable = (format === "jpeg" || format === "png") && orientation === 1;
    return isPortable ? url(format, bytes) : url("png", await picture.png().toBuffer());
  });
}
