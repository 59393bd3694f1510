// Usage: call_tools.mjs MODE CALLS SERVER...
// Has the official client list the tools and make the calls, and prints what it got, as JSON.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, calls, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: JSON.parse(mode) } });
const results = [];

await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const { tools } = await client.listTools();
for (const [name, given] of JSON.parse(calls))
  results.push(await client.callTool({ name, arguments: given }));
await client.close();
console.log(JSON.stringify({ tools, results }));
