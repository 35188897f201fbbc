"""Writes the small logs in this folder. Each follows x[k+1] = 0.9 x[k] + 0.5 u[k], with a step of 0.5."""

from pathlib import Path

import hdf5storage
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import scipy.signal
import scipy.sparse

HERE = Path(__file__).parent
t = 0.5 * np.arange(24)
u = np.arange(24) ** 2 % 17 - 8.0
x = scipy.signal.lfilter([0, 0.5], [1, -0.9], u)
stamps = np.datetime64("2026-03-01T08:00", "ns") + (t * 1e9).astype("m8[ns]")
frame = pd.DataFrame({"t": t, "x": x, "u": u})
runs = ["a"] * 12 + ["b"] * 12

np.savetxt(HERE / "savetxt.csv", frame, header="t x u")
frame.assign(t=stamps, run=runs).to_csv(HERE / "indexed.csv")
frame.assign(t=pd.to_timedelta(t, "s")).to_csv(HERE / "comma.csv", sep=";", decimal=",", index=False)
rows = frame.to_csv(sep="\t", index=False, header=False)
above = "Rig\t7\nRate\t2\t2\nDate\t2026/03/01\t2026/03/01\n***\nt\tx\tu\tremark\ns\tm\t%\n"
(HERE / "preamble.csv").write_text(f"{above}{rows}\nMean\t1\t2\n")

beside = {"count": np.int32(3), "sparse": scipy.sparse.eye(3, format="csc"), "z": 1j * x, "note": "text"}
signals = np.array([(x[:, None], "level"), (u.astype("i2")[:, None], "pump")], [("values", "O"), ("label", "O")])
scipy.io.savemat(HERE / "struct.mat", {"out": {"t": t, "signals": signals}, "run": np.array(runs, "O")} | beside)
del beside["sparse"]
nested = {"out": {"t": t, "signals": signals}, "run": np.array(runs, "O")}
hdf5storage.savemat(str(HERE / "struct-7.3.mat"), nested | beside, store_python_metadata=False, truncate_existing=True)
scipy.io.savemat(HERE / "cube.mat", {"t": t, "x": np.stack([[x, u], [-x, -u]])}, do_compression=True)
np.save(HERE / "objects.npy", frame.assign(t=stamps, run=runs).to_records())
np.save(HERE / "fields.npy", np.rec.fromarrays([stamps, x, u.astype(">f2"), runs], names="t,x,u,run"))
np.save(HERE / "wide.npy", np.stack([x, u] + [t] * 8))

typed = {"t": pa.array((t * 1e6).astype("i8")).cast(pa.time64("us")), "x": x, "u": u.astype("f2"), "list": [[1]] * 24}
pq.write_table(pa.table(typed), HERE / "typed.parquet", compression="brotli")
with pd.ExcelWriter(HERE / "merged.xlsx") as book:
    frame.assign(run=runs).set_index(["run", "t"]).to_excel(book, startrow=2)
