import os
import sys


def main():
    os.execv("/opt/stand-in/engine", sys.argv)
