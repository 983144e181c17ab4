# For interLink's API server.
InterlinkAddress: http://127.0.0.1
InterlinkPort: "3000"
SidecarURL: http://127.0.0.1
SidecarPort: "8000"
DataRootFolder: /tmp
