// Starts `emberline lsp` beside the usual language servers, and again when its settings change.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;
// Restarts take turns, so that two quick changes of a setting cannot leave two servers.
let lastRestart = Promise.resolve();

async function stop() {
  if (client?.isRunning()) {
    await client.stop();
  }
  client = undefined;
}

async function start() {
  const settings = vscode.workspace.getConfiguration("emberline");
  const server = {
    command: settings.get("command"),
    args: ["lsp", ...settings.get("options"), "--", settings.get("profile")],
    options: { cwd: vscode.workspace.workspaceFolders?.[0]?.uri.fsPath },
  };
  client = new LanguageClient("emberline", "Emberline", server, { documentSelector: [{ scheme: "file" }] });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage("Emberline could not be started. Install it, or set emberline.command to its path.");
  }
}

function restart() {
  lastRestart = lastRestart.then(stop).then(start, start);
  return lastRestart;
}

async function chooseProfile() {
  const chosen = await vscode.window.showOpenDialog({ openLabel: "Show its costs" });
  if (chosen) {
    await vscode.workspace.getConfiguration("emberline").update("profile", chosen[0].fsPath, !vscode.workspace.workspaceFolders);
  }
}

function activate(context) {
  context.subscriptions.push(
    vscode.commands.registerCommand("emberline.chooseProfile", chooseProfile),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("emberline") && restart()),
  );
  return restart();
}

module.exports = { activate, deactivate: stop };
