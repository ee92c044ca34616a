// Asks `emberline mcp` what an assistant would, through the protocol's official client, and prints what it finds.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "assistant", version: "1" });
await client.connect(new StdioClientTransport({ command: "./emberline", args: ["mcp"] }));

async function call(name, given) {
  const result = await client.callTool({ name, arguments: given });
  if (result.isError) throw new Error(result.content[0].text);
  return result.structuredContent.data;
}

const { tools } = await client.listTools();
await call("open_profile", { file: "old.ember" });
const summary = await call("summary", {});
const { id } = summary.rows[0];
const { files } = await call("annotated_source", { target: id });
const hottest = files[0].lines.reduce((best, line) => ((line.self ?? 0) > (best.self ?? 0) ? line : best));
const { callers } = await call("callers_and_callees", { target: id });
const compared = await call("compare", { before: "old.ember", after: "new.ember" });
await client.close();
process.stdout.write(JSON.stringify({ tools, summary, hottest, source: files[0].source, callers, compared }));
