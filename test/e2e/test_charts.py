"""Our chart and its kustomization, and our values for interLink's chart, with real helm and a real API server."""

import base64
import contextlib
import json
import os
import subprocess
import uuid

import pytest
import yaml
from direct_node import is_ready
from images import BUSYBOX, runtime
from plugin import CHECKOUT, DAEMON
from waiting import eventually


