const TOKEN =
  /\s*(?:([[\]{}:,])|'([^'\\]*(?:\\.[^'\\]*)*)'|"([^"\\]*(?:\\.[^"\\]*)*)"|([-+]?[\d.]+(?:e[-+]?\d+)?)|(True|False|None))/sy;
const ESCAPE = /\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}|.)/gs;
const ESCAPED: Record<string, string> = { n: "\n", r: "\r", t: "\t", "\\": "\\", "'": "'", '"': '"' };
const CONSTANTS: Record<string, string> = { True: "true", False: "false", None: "null" };

/**
 * A list or object held in one table cell: JSON, or what pandas writes there, which is Python's printed form
 * (with no commas between items, for a NumPy array). Nothing is evaluated. Undefined if it is neither.
 */
export function parseListLiteral(cell: string): unknown {
  return parseJson(cell) ?? parseJson(pythonToJson(cell.trim()));
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function pythonToJson(text: string): string {
  let json = "";
  let afterValue = false;
  for (TOKEN.lastIndex = 0; TOKEN.lastIndex < text.length;) {
    const token = TOKEN.exec(text);
    if (!token) return "";
    const [, mark, single, double, number, constant] = token;
    if (afterValue && (!mark || "[{".includes(mark))) json += ",";
    afterValue = !mark || "]}".includes(mark);
    if (mark) json += mark;
    else if (number) json += String(Number(number));
    else if (constant) json += CONSTANTS[constant];
    else json += JSON.stringify((single ?? double!).replace(ESCAPE, unescape));
  }
  return json;
}

function unescape(whole: string, code: string): string {
  return code.length > 1 ? String.fromCodePoint(parseInt(code.slice(1), 16)) : (ESCAPED[code] ?? whole);
}
