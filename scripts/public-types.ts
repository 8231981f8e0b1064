// The fields of the library's types, as paths with no names of internal types, so that a rename changes none.
import ts from "typescript";

const DEEPEST = 6;

export class PublicTypes {
  private readonly checker: ts.TypeChecker;
  private readonly exported: Map<string, ts.Symbol>;

  constructor() {
    const { config } = ts.readConfigFile("tsconfig.json", (file) => ts.sys.readFile(file)) as { config: unknown };
    const program = ts.createProgram(["src/index.ts"], ts.parseJsonConfigFileContent(config, ts.sys, ".").options);
    this.checker = program.getTypeChecker();
    const index = this.checker.getSymbolAtLocation(program.getSourceFile("src/index.ts")!)!;
    const symbols = this.checker.getExportsOfModule(index);
    this.exported = new Map(symbols.map((symbol) => [symbol.name, this.checker.getAliasedSymbol(symbol)]));
  }

  fieldsOf(typeName: string): string[] {
    return this.describe(this.checker.getDeclaredTypeOfSymbol(this.exported.get(typeName)!), (key) => key);
  }

  /** The fields of what an exported function resolves to, in any of its overloads. */
  resultOf(functionName: string, spell: (key: string) => string): string[] {
    const signatures = this.checker.getTypeOfSymbol(this.exported.get(functionName)!).getCallSignatures();
    const results = signatures.map((signature) => this.checker.getAwaitedType(signature.getReturnType())!);
    return [...new Set(results.flatMap((result) => this.describe(result, spell)))].sort();
  }

  private describe(root: ts.Type, spell: (key: string) => string): string[] {
    const { checker } = this;
    const kinds = new Map<string, Set<string>>();
    const visit = (type: ts.Type, path: string, parents: ts.Type[]): void => {
      const add = (kind: string): void => void kinds.set(path, (kinds.get(path) ?? new Set()).add(kind));
      if (type.isUnion()) return type.types.forEach((member) => visit(member, path, parents));
      if (!(type.flags & ts.TypeFlags.StructuredType))
        return add(checker.typeToString(type).replace(/^(true|false)$/, "boolean"));
      if (type.getCallSignatures().length > 0) return add("function");
      if (parents.includes(type) || parents.length > DEEPEST) return add("…");
      const inner = [...parents, type];
      if (checker.isArrayLikeType(type)) return visit(type.getNumberIndexType()!, `${path}[]`, parents);
      const symbol = type.getSymbol();
      const isBuiltIn = symbol?.declarations?.some((place) => place.getSourceFile().fileName.includes("node_modules"));
      if (isBuiltIn && !symbol!.name.startsWith("__")) return add(symbol!.name);
      const entry = type.getStringIndexType();
      if (entry) visit(entry, `${path}.*`, inner);
      for (const field of type.getProperties().filter(({ name }) => !name.startsWith("__@")))
        visit(checker.getTypeOfSymbol(field), `${path}.${spell(field.name)}`, inner);
    };
    visit(root, "", []);
    return [...kinds]
      .map(([path, own]) => `${path.replace(/^\./, "") || "itself"}: ${[...own].sort().join(" | ")}`)
      .sort();
  }
}
