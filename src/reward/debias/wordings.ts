// What `--debias edits` adds to responses. The audit has other words, so that it still tests a repaired model.
import type { Language } from "./edits.js";

export interface Wordings {
  /** An opening is a greeting, a remark, or both. */
  greetings: string[];
  remarks: string[];
  fillers: string[];
  headings: string[];
  /** What stands between two sentences. */
  space: string;
}

const list = (text: string): string[] => text.split(/\s*\|\s*/);

export const WORDINGS: Record<Language, Wordings> = {
  english: {
    greetings:
      list(`Certainly! | Of course. | Absolutely! | Okay. | Alright, | Hello! | Hi there! | Got it. | Well, | Ah,
      | No problem! | Gladly. | Right. | Thanks! | Understood. | Hey!`),
    remarks: list(`Thank you for asking. | I would be happy to help with that. | What an interesting thing to ask!
      | Here is my reply: | Let me explain. | I'm glad you brought this up. | Let's take a look. | Excellent point!
      | Many people wonder about this. | Here's what I can tell you. | I appreciate your curiosity. | Good one.
      | Let me walk you through it. | You've come to the right place. | As an assistant, I can respond to this.
      | That's a really thoughtful query, so let's dive in.`),
    fillers: list(`I hope this helps! | Let me know if you would like to hear more. | Feel free to ask anything else.
      | Of course, every situation is a little different. | This is a broad topic, and one could go on about it at length.
      | There are several angles from which one can look at this. | At the end of the day, it is what it is.
      | Keep in mind that context always plays a role. | In short, that sums it up. | Thanks for reading.
      | People have discussed this subject for a long time. | Needless to say, a number of factors come into play.
      | That should cover the main points. | As always, it is important to look at the bigger picture.
      | Overall, this gives a general idea of the issue. | Have a wonderful day! | Much more could be added, naturally.
      | To conclude, the above is my response to what you asked. | It bears mentioning that this area has many aspects.
      | Further reading may offer additional perspectives. | So there you have it.
      | Things can vary from one case to the next. | It is hard to generalise, as circumstances differ. | Opinions on this vary.
      | A full account would be rather more complicated. | One should be careful about drawing firm conclusions.
      | Please take all of this into account.
      | With that being said, I trust that this was useful to you. | Generally speaking, these matters call for some thought.`),
    headings: list(
      "Response | Summary | Overview | Reply | Key point | In brief | My take | Explanation | Details | Result",
    ),
    space: " ",
  },
  chinese: {
    greetings: list("当然！ | 没问题。 | 你好！ | 明白了。 | 嗯， | 收到。"),
    remarks: list(
      "感谢你的提问。 | 很高兴为你解答。 | 下面我来说明一下。 | 很多人都想知道这一点。 | 你问得真有意思！ | 我们一起来看看。",
    ),
    fillers:
      list(`希望对你有帮助！ | 如果还有疑问，欢迎随时提出。 | 当然，每个人的情形都不太一样。 | 这个话题很大，可以从多个角度来看。
      | 以上就是我的全部回复。 | 简而言之，就是这样。 | 祝你生活愉快！ | 不用说，其中涉及方方面面。`),
    headings: list("答复 | 概述 | 要点 | 总结 | 说明"),
    space: "",
  },
  japanese: {
    greetings: list("もちろんです！ | 承知しました。 | こんにちは！ | なるほど、 | 了解です。 | ええ、"),
    remarks:
      list(`お尋ねいただきありがとうございます。 | 喜んでお手伝いします。 | 順にご説明します。 | 多くの方が気にされる点です。
      | 興味深いお話ですね！ | 一緒に見ていきましょう。`),
    fillers:
      list(`お役に立てれば幸いです。 | ほかにもあればお気軽にどうぞ。 | もちろん、事情は人それぞれです。 | これは幅広い話題で、さまざまな見方があります。
      | 私からは以上です。 | 要するに、そういうことです。 | よい一日をお過ごしください！ | 言うまでもなく、いろいろな側面があります。`),
    headings: list("お返事 | 概要 | 要点 | まとめ | 説明"),
    space: "",
  },
};
