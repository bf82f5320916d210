"""train.py PROGRAM: a small training run that saves every 14 s, and prints saved@EPOCH after."""

import sys
import time

PERIOD = 14
STEPS = 10_000


def saved():
    print(f"\nsaved@{time.time()}", flush=True)


def model():
    import torch

    torch.set_num_threads(1)
    return torch.nn.Sequential(torch.nn.Linear(512, 1024), torch.nn.Linear(1024, 1))


def plain_loop(save):
    import torch

    net = model()
    optimizer = torch.optim.Adam(net.parameters())
    for step in range(1, STEPS):
        net(torch.rand(8, 512)).mean().backward()
        optimizer.step()
        time.sleep(1)
        if step % PERIOD == 0:
            save({"model": net.state_dict(), "optimizer": optimizer.state_dict()}, step)
            saved()


def pytorch():
    import torch

    plain_loop(lambda state, step: torch.save(state, "state.pth"))


def distributed():
    from torch.distributed import checkpoint

    plain_loop(lambda state, step: checkpoint.save(state, checkpoint_id=f"shards/{step}"))


def lightning():
    import lightning
    import torch

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = model()

        def training_step(self, batch):
            time.sleep(1)
            return self.net(batch).mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    class Trainer(lightning.Trainer):
        def save_checkpoint(self, *arguments, **options):
            super().save_checkpoint(*arguments, **options)
            saved()

    callback = lightning.pytorch.callbacks.ModelCheckpoint(every_n_train_steps=PERIOD)
    data = torch.utils.data.DataLoader(torch.rand(STEPS, 512))
    Trainer(max_epochs=1, accelerator="cpu", callbacks=[callback]).fit(Module(), data)


def trainer():
    import torch
    import transformers

    class Pace(transformers.TrainerCallback):
        def on_step_end(self, *arguments, **options):
            time.sleep(1)

        def on_save(self, *arguments, **options):
            saved()

    torch.set_num_threads(1)
    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=64, vocab_size=2000)
    arguments = transformers.TrainingArguments(
        "tuned", save_steps=PERIOD, save_total_limit=1, use_cpu=True, report_to=[]
    )
    data = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}] * STEPS
    net = transformers.GPT2LMHeadModel(config)
    transformers.Trainer(net, arguments, train_dataset=data, callbacks=[Pace()]).train()


def orbax():
    import os

    import numpy
    from orbax import checkpoint

    options = checkpoint.CheckpointManagerOptions(max_to_keep=1)
    manager = checkpoint.CheckpointManager(os.path.abspath("steps"), options=options)
    for step in range(STEPS):
        time.sleep(PERIOD)
        manager.save(step, args=checkpoint.args.StandardSave({"w": numpy.random.rand(512, 512)}))
        manager.wait_until_finished()
        saved()


def decoys():
    """Only files that look like checkpoints: downloaded, copied, half written, or data."""
    import http.server
    import os
    import shutil
    import subprocess
    import threading
    from functools import partial

    import torch

    base = os.path.abspath("../base.pt")
    files = partial(http.server.SimpleHTTPRequestHandler, directory="..")
    server = http.server.HTTPServer(("127.0.0.1", 0), files)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/base.pt"
    cut_short = (
        "import resource, signal, torch; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)); "
        "torch.save(torch.nn.Linear(999, 999).state_dict(), 'half.pt')"
    )
    for make in (
        lambda: torch.hub.download_url_to_file(url, "downloaded.pt", progress=False),
        lambda: shutil.copy(base, "copied.ckpt"),
        lambda: subprocess.run(["cp", base, "staged.pth"]),
        lambda: torch.save(torch.rand(999, 999), "features.pt"),
        lambda: subprocess.run([sys.executable, "-c", cut_short]),
    ):
        time.sleep(3)
        make()
    print("\nall decoys made", flush=True)
    time.sleep(STEPS)


def base():
    import torch

    torch.save(model().state_dict(), "base.pt")


globals()[sys.argv[1]]()
