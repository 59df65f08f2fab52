class AppWorldLog:
    def recognises(self, document: object) -> bool:
        return False
