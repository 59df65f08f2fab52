class AlfworldLog:
    def recognises(self, document: object) -> bool:
        return False
