-- Prints the hints that Neovim draws in the open file: as it is, with lines inserted above, and with the hot line changed.
local function drawn()
  local hints = {}
  local namespace = vim.api.nvim_create_namespace("nvim.lsp.inlayhint")
  vim.cmd("redraw!")
  for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, namespace, 0, -1, { details = true })) do
    local pieces = vim.tbl_map(function(piece) return piece[1] end, mark[4].virt_text)
    hints[tostring(mark[2] + 1)] = vim.trim(table.concat(pieces))
  end
  return hints
end

-- Neovim moves its old marks with the text by itself, so this waits for hints that the server has sent for this version.
local answered = -1
vim.api.nvim_create_autocmd("LspRequest", {
  callback = function(event)
    local request = event.data.request
    if request.method == "textDocument/inlayHint" and request.type == "complete" then answered = vim.b.changedtick end
  end,
})
local function settled()
  assert(vim.wait(20000, function() return answered == vim.b.changedtick and next(drawn()) ~= nil end, 20), "no hints came")
  vim.wait(300)
  local sent = {}
  for _, found in ipairs(vim.lsp.inlay_hint.get({ bufnr = 0 })) do
    sent[tostring(found.inlay_hint.position.line + 1)] = found.inlay_hint.label
  end
  assert(vim.deep_equal(sent, drawn()), vim.inspect({ sent, drawn() }))
  return sent
end

vim.o.lines = 100
local steps = { settled() }
vim.api.nvim_buf_set_lines(0, 0, 0, true, { "// one", "// two", "// three" })
steps[2] = settled()
vim.cmd("%s/6000000/600/")
steps[3] = settled()
vim.fn.writefile({ vim.json.encode(steps) }, "hints.json")
