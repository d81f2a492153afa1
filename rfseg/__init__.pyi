from rfseg.errors import RfsegError as RfsegError
from rfseg.run_folder import RunFolder as RunFolder
from rfseg.workflows.check import check as check
from rfseg.workflows.design import design as design
from rfseg.workflows.erf import erf as erf
from rfseg.workflows.export import export as export
from rfseg.workflows.manifest import manifest as manifest
from rfseg.workflows.predict import predict as predict
from rfseg.workflows.recommend import recommend as recommend
from rfseg.workflows.report import report as report
from rfseg.workflows.score import score as score
from rfseg.workflows.study import check_study as check_study
from rfseg.workflows.study import study as study
from rfseg.workflows.study import study_script as study_script
from rfseg.workflows.study import study_status as study_status
from rfseg.workflows.synth import synth as synth
from rfseg.workflows.train import train as train
from rfseg.workflows.trf import trf as trf

__version__: str
