serrate_add_tool(serrate-lsp-server SOURCES SerrateLspServer.cpp LINK SerratePipeline SerrateSupport)
