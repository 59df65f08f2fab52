class ToolSandboxLog:
    def recognises(self, document: object) -> bool:
        return False
